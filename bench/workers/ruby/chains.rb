# frozen_string_literal: true

require_relative "replays"

module Bench
  # Chains of kernels on arrays, captured on one stream.
  class Chains < Replays
    private

    def perform(request)
      return unless %i[chains chains_queued].include?(request.job)

      arrays, executable = work_for(request)
      arrays.each { |array| @stream.memset(array) }
      @stream.synchronize
      time(executable, request).tap { arrays.each { |array| over(:tally, array.length, array, @counter) } }
    end

    def time(executable, request)
      return timed { replay_and_wait(executable, request.calls) } if request.job == :chains

      timed do
        replay(executable, request.calls)
        @stream.synchronize
      end
    end

    def prepare(request)
      ones, *arrays = Array.new(1 + request.buffers) { CudaGraph::Buffer.new(request.elements, dtype: :int32) }
      @stream.memset(ones, 1)
      executable = instantiate do
        arrays.each { |array| (request.nodes / request.buffers).times { over(:accumulate, ones.length, ones, array) } }
      end
      [arrays, executable]
    end
  end
end
