# frozen_string_literal: true

require "cuda_graph"
require_relative "../../workers/ruby/server"
require_relative "weights_file"

module Bench
  # From a file in the page cache to buffers on the device.
  class LoadingWeights
    include Timing

    def initialize(path)
      @path = path
      @expected = WeightsFile.read(path)
      CudaGraph::Device.current.synchronize
    end

    def sample
      weights = nil
      nanoseconds = timed { weights = CudaGraph::Safetensors.load(@path) }
      is_right = weights.transform_values(&:to_binary) == @expected
      weights.each_value(&:destroy!)
      GC.start
      CudaGraph::Device.current.synchronize # The memory is freed by now.
      [nanoseconds, is_right ? 1 : 0]
    end
  end
end
