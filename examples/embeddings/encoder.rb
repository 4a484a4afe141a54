# frozen_string_literal: true

require "cuda_graph"
require_relative "bert"
require_relative "model"

module Embeddings
  # Turns texts into vectors, for any number of threads.
  #
  # A graph's sizes are fixed, so a text is padded to the next of a few lengths, and each of those buckets has a graph.
  class Encoder
    BUCKETS = [16, 32, 64, 128, 256].freeze

    # @param copies [Integer] how many texts can be on the device at once
    def initialize(folder, copies:)
      @model = Model.new(folder)
      @buckets = BUCKETS.select { |tokens| tokens < @model.max_tokens } << @model.max_tokens
      @bert = Bert.new(@model)
      @cache = CudaGraph::Cache.new(max: @buckets.length, copies:, share_scratch: true, optimize: true) do |_, tokens|
        record(tokens)
      end
      @cache.warm(@buckets)
    end

    # A vector of length 1. Only the beginning of a long text counts.
    def embed(text)
      ids = @model.tokenizer.ids(text, limit: @model.max_tokens)
      bucket = @buckets.find { |tokens| tokens >= ids.length }

      # No other thread has this copy, or its stream, until the block ends.
      @cache.with(bucket) do |executable, (input, output)|
        input.write([ids.length, *ids] + ([0] * (bucket - ids.length)))
        executable.run
        output.to_a
      end
    end

    # Of the graph for the shortest texts.
    def profile = @cache.with(@buckets.first) { |executable| executable.profile(runs: 1) }

    def stats = @cache.stats

    private

    # Runs once for each bucket and copy, inside its capture.
    def record(tokens)
      input = CudaGraph::PinnedBuffer.from([1] + ([0] * tokens), dtype: :int32)
      output = CudaGraph::PinnedBuffer.new(@model.width, dtype: :float32)
      @bert.encode(input, output)
      [input, output]
    end
  end
end
