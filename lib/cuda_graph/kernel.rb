# frozen_string_literal: true

require_relative "resource"

module CudaGraph
  # A `__global__` function; see {Program#[]}. It keeps its program loaded.
  class Kernel
    include Resource

    # One of a kernel's parameters: its C++ type, or its PTX type where that is all there is, and its size.
    Parameter = Struct.new(:type, :bytesize)

    private_class_method :new

    # @return [String]
    def name = Native.kernel_name(self)

    # @return [Array<Parameter>]
    def parameters = Native.kernel_parameters(self).map { |fields| Parameter.new(*fields).freeze }

    # @return [Integer] the registers of each thread
    def registers = Native.kernel_resources(self)[0]

    # @return [Integer] the bytes of each block's `__shared__` variables
    def static_shared_memory = Native.kernel_resources(self)[1]

    # @return [Integer] the bytes of each thread's local memory, which holds its arrays and spilled registers
    def local_memory = Native.kernel_resources(self)[2]

    # @return [Integer] the most threads that its registers and its `__launch_bounds__` allow in a block
    def max_block_size = Native.kernel_max_block_size(self)

    # How many of its blocks the whole card holds at once, which is the largest cooperative grid.
    # @param block [Integer, Array<Integer>] threads in a block
    # @param shared_memory [Integer] bytes of dynamic shared memory for each block
    # @return [Integer] 0 for a block above {#max_block_size}
    def resident_blocks(block:, shared_memory: 0) = Native.kernel_resident_blocks(self, block, shared_memory)

    # Gives up this object's reference to its program.
    # @return [nil]
    def destroy! = Native.kernel_destroy(self)

    # @return [Boolean] whether {#destroy!} has been called
    def destroyed? = Native.kernel_destroyed(self)

    # @return [Boolean] whether both are the same function of the same program
    def ==(other) = other.is_a?(Kernel) && Native.kernel_identity(self) == Native.kernel_identity(other)
    alias eql? ==

    # @return [Integer]
    def hash = Native.kernel_identity(self).hash

    # @return [String]
    def inspect = inspection { "#{name}(#{parameters.map(&:type).join(", ")})" }
  end
end
