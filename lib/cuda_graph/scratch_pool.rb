# frozen_string_literal: true

require_relative "resource"

module CudaGraph
  # Scratch memory that executables share. It grows to its largest user, and launches that share it never overlap,
  # whichever streams and threads they come from.
  #
  # @example
  #   pool = CudaGraph::ScratchPool.new
  #   executables = graphs.map { |graph| graph.instantiate(scratch: pool) }
  class ScratchPool
    include Resource

    # It has no memory, and no device, until an executable needs some.
    def initialize
      MainRactor.check
      Native.scratch_pool_initialize(self)
    end

    # Gives up this object's reference. Its executables go on sharing the memory, which is freed with the last of them.
    # @return [nil]
    def destroy! = Native.scratch_pool_destroy(self)

    # @return [Boolean] whether {#destroy!} has been called
    def destroyed? = Native.scratch_pool_destroyed(self)

    # @return [String]
    def inspect = inspection { nil }
    alias to_s inspect
  end
end
