# frozen_string_literal: true

require "cuda_graph"

module Embeddings
  # The work of encoding one text. Activations are scratch, with a row for each token.
  class Bert
    WARP = 32

    def initialize(model)
      @model = model
      @width = model.width
      @kernels = CudaGraph.load(File.join(__dir__, "kernels.cu"))
    end

    # Call it inside a capture. `input` holds the text's length, then its tokens' ids and their padding.
    def encode(input, output)
      stream.scratch(input.length, dtype: :int32) do |text|
        scratch((input.length - 1) * @width) do |x|
          length = text.slice(0, 1)
          stream.section("embed") { embed(input, text, x) }
          @model.layers.times do |layer|
            stream.section("attention") { attention(x, length, "encoder.layer.#{layer}.attention") }
            stream.section("feed-forward") { feed_forward(x, "encoder.layer.#{layer}") }
          end
          stream.section("pool") { pool(x, length, output) }
        end
      end
    end

    private

    def embed(input, text, x)
      tables = %w[word position token_type].map { |name| @model.weight("embeddings.#{name}_embeddings.weight") }
      stream.memcpy(from: input, to: text)
      stream.launch(@kernels[:embed], x.length, @width, text.slice(1, rows(x)), *tables, x, threads: x.length)
      normalize(x, "embeddings.LayerNorm")
    end

    def attention(x, length, name)
      scratch(*[x.length] * 4) do |query, key, value, context|
        { query:, key:, value: }.each { |part, y| linear(x, y, "#{name}.self.#{part}") }
        attend(query, key, value, length, context)
        add_and_normalize(context, x, "#{name}.output")
      end
    end

    # Each head has a band of the columns, so one batched product serves them all, with no transposing.
    def attend(query, key, value, length, context)
      tokens = rows(query)
      band = @width / @model.heads
      heads = { batch: @model.heads, m: tokens, ldb: @width, stride_b: band }
      scratch(@model.heads * tokens * tokens) do |scores|
        stream.gemm(query, key, scores, **heads, n: tokens, k: band, lda: @width, stride_a: band,
                                                 transpose_b: true, alpha: 1 / Math.sqrt(band))
        stream.launch(@kernels[:softmax], tokens, length, scores, grid: @model.heads * tokens, block: WARP)
        stream.gemm(scores, value, context, **heads, n: band, k: tokens, ldc: @width, stride_c: band)
      end
    end

    def feed_forward(x, name)
      scratch(rows(x) * @model.inner_width) do |inner|
        linear(x, inner, "#{name}.intermediate.dense")
        stream.launch(@kernels[:gelu], inner.length, inner, threads: inner.length)
        add_and_normalize(inner, x, "#{name}.output")
      end
    end

    def pool(x, length, output)
      scratch(@width) do |vector|
        stream.launch(@kernels[:sum_rows], @width, length, x, vector, threads: @width)
        stream.launch(@kernels[:to_unit_length], @width, vector, grid: 1, block: WARP)
        stream.memcpy(from: vector, to: output)
      end
    end

    # With `beta: 1` the product is added to what `x` holds, which is the residual connection.
    def add_and_normalize(input, x, name)
      linear(input, x, "#{name}.dense", beta: 1)
      normalize(x, "#{name}.LayerNorm")
    end

    def linear(x, y, name, beta: 0)
      weight, bias = parameters(name)
      n = bias.length
      stream.gemm(x, weight, y, m: y.length / n, n:, k: weight.length / n, transpose_b: true, bias:, beta:)
    end

    def normalize(x, name)
      stream.launch(@kernels[:layer_norm], @width, @model.epsilon, *parameters(name), x, grid: rows(x), block: WARP)
    end

    def parameters(name) = %w[weight bias].map { |part| @model.weight("#{name}.#{part}") }

    def rows(x) = x.length / @width

    def stream = CudaGraph::Stream.current

    # Yields a buffer for each length.
    def scratch(length, *lengths)
      stream.scratch(length, dtype: :float32) do |buffer|
        lengths.empty? ? yield(buffer) : scratch(*lengths) { |*others| yield(buffer, *others) }
      end
    end
  end
end
