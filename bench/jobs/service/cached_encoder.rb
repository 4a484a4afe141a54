# frozen_string_literal: true

require_relative "../encoder"

module Bench
  # The encoder as a service has it: in a warm Cache by the number of tokens, with activations in scratch.
  class CachedEncoder
    # @param options for Cache.new
    def initialize(encoder, lengths, **options)
      @cache = CudaGraph::Cache.new(**options) do |stream, tokens|
        encoder.replica(tokens).tap { |replica| replica.encode_in_scratch(stream) }
      end
      @cache.warm(lengths)
    end

    def embed(ids) = @cache.with(ids.length) { |executable, replica| replica.answer(ids) { executable.launch } }

    def destroy! = @cache.destroy!
  end
end
