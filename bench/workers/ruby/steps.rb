# frozen_string_literal: true

require_relative "replays"

module Bench
  # Different element-wise kernels on floats. The inputs repeat, so that the host computes only one period.
  class Steps < Replays
    PERIOD = 1021
    X = Array.new(PERIOD) { |i| i.fdiv(PERIOD) }.freeze
    Z = X.map { |x| 0.5 - x }.freeze

    private

    def perform(request)
      return unless request.job == :steps

      y, expected, executable = work_for(request)
      @stream.memset(y, Float::NAN).synchronize
      nanoseconds = timed { replay_and_wait(executable, request.calls) }
      over(:count_close, y.length, y, PERIOD, expected, @counter)
      nanoseconds
    end

    def prepare(request)
      x, z = [X, Z].map { |pattern| repeat(pattern, request.elements) }
      y = CudaGraph::Buffer.new(request.elements, dtype: :float32)
      expected = repeat(X.zip(Z).map { |a, b| Math.tanh((0.3 * a) + b) + a }, PERIOD)
      [y, expected, instantiate { (request.nodes / 4).times { four_steps(y.length, x, y, z) } }]
    end

    def four_steps(n, x, y, z)
      over(:scale, n, 0.3, x, y)
      over(:plus, n, z, y)
      over(:squash, n, y)
      over(:plus, n, x, y)
    end

    def repeat(pattern, length)
      CudaGraph::Buffer.from((pattern.pack("f*") * ((length / PERIOD) + 1))[0, 4 * length], dtype: :float32)
    end
  end
end
