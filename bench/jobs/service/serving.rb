# frozen_string_literal: true

require_relative "../../workers/ruby/server"
require_relative "cached_encoder"

module Bench
  # Threads that ask one cache for embeddings, each waiting for an answer before it asks again.
  class Serving
    include Timing

    THREADS = 4

    def initialize(request, copies:)
      encoder = Encoder.new(layers: request.nodes, hidden: request.elements, tokens: request.buffers)
      @service = CachedEncoder.new(encoder, [request.buffers], copies:, optimize: request.job == :serve)
      # Each thread has two sentences of its own, and alternates, so an answer that was left in a copy is always wrong.
      @expected = Array.new(2 * THREADS) { |seed| encoder.sentence(seed) }.to_h { |ids| [ids, encoder.directly(ids)] }
      @scripts = @expected.keys.each_slice(2).map { |pair| pair.cycle.first(request.calls / THREADS) }
    end

    def sample
      answers = nil
      nanoseconds = timed do
        answers = @scripts.map { |script| Thread.new { script.map { |ids| @service.embed(ids) } } }.flat_map(&:value)
      end
      [nanoseconds, Encoder.count_right(answers.zip(@expected.values_at(*@scripts.flatten(1))))]
    end
  end
end
