# frozen_string_literal: true

require_relative "workbench"

module Bench
  # What the jobs on arrays share: each size is captured on one stream and instantiated once, by `prepare`.
  class Replays < Workbench
    BLOCK = 256

    # @param options for Graph#instantiate
    def initialize(**options)
      super()
      @options = options
      @works = {}
    end

    private

    def work_for(request) = @works[request.to_h.except(:amount)] ||= prepare(request)

    def instantiate(&block) = CudaGraph::Graph.capture(stream: @stream, &block).instantiate(**@options)

    def over(kernel, n, *args) = @stream.launch(@program[kernel], n, *args, threads: n, block: BLOCK)
  end
end
