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
  end
end
