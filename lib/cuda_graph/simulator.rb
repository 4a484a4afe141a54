# frozen_string_literal: true

module CudaGraph
  # The simulator's settings; see {CudaGraph.simulator}. They have no effect on a GPU.
  class Simulator
    # @return [Integer] the instructions, counted once for each warp, that one launch of a kernel or
    #   a graph may execute before it raises {KernelFault}
    def budget
      MainRactor.check
      Native.simulator_budget
    end

    # Applies to launches queued from now on.
    def budget=(instructions)
      MainRactor.check
      Native.simulator_set_budget(instructions)
    end

    # @return [Symbol] what becomes of the sanitizer's findings: `:warn` prints each at the next wait, once for each
    #   source line; `:raise` raises it there; `:off` does not look. It starts as CUDA_GRAPH_SANITIZE, or else `:warn`.
    def sanitize = Backend.sanitize

    # Applies to launches queued from now on.
    def sanitize=(mode)
      Backend.sanitize = mode
    end
  end
end
