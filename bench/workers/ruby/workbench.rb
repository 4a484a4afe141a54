# frozen_string_literal: true

require "cuda_graph"
require_relative "server"

module Bench
  # What the jobs share: the kernels, a stream and the counter. A subclass's `perform` returns the nanoseconds.
  # Timed loops use `while` because a block call for each turn is a cost that the C++ loop does not have.
  class Workbench
    include Timing

    def initialize
      @program = CudaGraph.load(File.expand_path("../kernels.cu", __dir__))
      @counter = CudaGraph::Buffer.new(1, dtype: :int32)
      @stream = CudaGraph::Stream.new(non_blocking: true)
    end

    # The nanoseconds and what the job left in the counter, or nil if the job is not one of this class's.
    def sample(request)
      @stream.memset(@counter)
      @stream.synchronize
      nanoseconds = perform(request)
      @stream.synchronize
      [nanoseconds, @counter[0]] if nanoseconds
    end

    private

    def replay(executable, calls)
      stream = @stream
      executable.launch(stream:) while (calls -= 1) >= 0
    end

    def replay_and_wait(executable, calls)
      while (calls -= 1) >= 0
        executable.launch(stream: @stream)
        @stream.synchronize
      end
    end
  end
end
