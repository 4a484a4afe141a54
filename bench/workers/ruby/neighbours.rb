# frozen_string_literal: true

require_relative "replays"

module Bench
  # A chain of kernels in which each thread reads what threads of other blocks wrote.
  class Neighbours < Replays
    private

    def perform(request)
      return unless request.job == :neighbours

      x, expected, executable = work_for(request)
      x.write([*0...x.length])
      CudaGraph::Device.current.synchronize
      nanoseconds = timed { replay_and_wait(executable, request.calls) }
      @stream.memset(@counter, x.to_a.zip(expected).count { |ours, theirs| ours == theirs })
      nanoseconds
    end

    def prepare(request)
      request.to_h => { nodes:, calls:, elements: n }
      arrays = Array.new(2) { CudaGraph::Buffer.new(n, dtype: :uint32) }
      expected = (nodes * calls).times.reduce([*0...n]) { |x, _| shift(x) }
      [arrays.first, expected, instantiate { nodes.times { |node| over(:shift, n, *arrays.rotate(node)) } }]
    end

    def shift(x) = x.rotate(257).map { |value| ((value * 3) + x[0] + 1) & 0xffff_ffff }
  end
end
