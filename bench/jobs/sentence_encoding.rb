# frozen_string_literal: true

require_relative "../workers/ruby/server"
require_relative "encoder"

module Bench
  # The encoder on one sentence. The time runs from ids on the host to an embedding on the host.
  class SentenceEncoding
    include Timing

    attr_reader :graph

    # @param options for Graph#instantiate
    def initialize(request, kernel_by_kernel: false, **options)
      @calls = request.calls
      @encoder = Encoder.new(layers: request.nodes, hidden: request.elements, tokens: request.buffers)
      @expected = @encoder.output.to_a
      raise "the embedding's length is not 1" unless (@expected.sum { |value| value**2 } - 1).abs <= Encoder::TOLERANCE

      @stream = CudaGraph::Stream.new
      @graph = CudaGraph::Graph.capture { |stream| @encoder.encode(stream) }
      @executable = graph.instantiate(**options) unless kernel_by_kernel
    end

    def sample(executable = @executable)
      @encoder.poison
      nanoseconds = timed do
        @calls.times do
          executable ? executable.launch(stream: @stream) : @encoder.encode(@stream)
          @stream.synchronize
        end
      end
      [nanoseconds, Encoder.count_right([[@encoder.output.to_a, @expected]])]
    end
  end
end
