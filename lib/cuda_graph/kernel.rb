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
