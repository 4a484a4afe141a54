# frozen_string_literal: true

require_relative "workbench"

module Bench
  # The attention scores of every head, as one batched, strided gemm.
  class Attention < Workbench
    HEAD_SIZE = 64

    private

    def perform(request)
      request.to_h => { job:, calls:, buffers: heads, elements: tokens }
      return unless job == :gemm

      queries, keys, scores = (@buffers ||= {})[[heads, tokens]] ||= prepare(heads, tokens)
      @stream.memset(scores).synchronize
      nanoseconds = timed do
        multiply(queries, keys, scores, heads, tokens) while (calls -= 1) >= 0
        @stream.synchronize
      end
      @stream.memset(@counter, scores[0] == scores[-1] ? scores[-1].to_i / HEAD_SIZE : 0)
      nanoseconds
    end

    def prepare(heads, tokens)
      inputs = Array.new(2) { CudaGraph::Buffer.new(tokens * heads * HEAD_SIZE, dtype: :float16) }
      inputs.each { |input| @stream.memset(input, 1) }
      [*inputs, CudaGraph::Buffer.new(heads * tokens * tokens, dtype: :float32)]
    end

    def multiply(queries, keys, scores, heads, tokens)
      hidden = heads * HEAD_SIZE
      @stream.gemm(queries, keys, scores, m: tokens, n: tokens, k: HEAD_SIZE, beta: 1, transpose_b: true, batch: heads,
                                          lda: hidden, ldb: hidden, stride_a: HEAD_SIZE, stride_b: HEAD_SIZE)
    end
  end
end
