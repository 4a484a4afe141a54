# frozen_string_literal: true

require "cuda_graph"

module Bench
  # A BERT encoder with mean pooling and L2 normalization, on seeded random weights, for one sentence in float32.
  # With 6 layers and a hidden size of 384 it has the shape of all-MiniLM-L6-v2.
  class Encoder
    VOCABULARY = 30_522
    POSITIONS = 512
    HEAD_SIZE = 32
    EPSILON = 1e-12
    TOLERANCE = 1e-5

    # The PinnedBuffer that a run leaves the embedding in.
    attr_reader :output

    # How many of the elements are right in every pair of an embedding and what it should be.
    def self.count_right(pairs)
      pairs.map { |ours, theirs| ours.zip(theirs).map { |a, b| (a - b).abs <= TOLERANCE } }.transpose.count(&:all?)
    end

    def initialize(layers:, hidden:, tokens:)
      @layers = layers
      @hidden = hidden
      @heads = hidden / HEAD_SIZE
      @program = CudaGraph.load(File.join(__dir__, "encoder.cu"))
      @weights = {}
      allocate_ends(tokens)
      directly(sentence(tokens)) # Makes each weight, at its first use.
    end

    # Another on the same weights, with an input and an output of its own. Run it `directly` or in scratch.
    def replica(tokens) = dup.tap { |copy| copy.allocate_ends(tokens) }

    # Random ids.
    def sentence(seed) = Random.new(seed).then { |random| Array.new(@tokens) { random.rand(VOCABULARY) } }

    # The embedding that the work which the block queues gives for `ids`.
    def answer(ids)
      @sentence.write([@tokens, *ids])
      yield
      @output.to_a
    end

    # The embedding, kernel by kernel, in new activations.
    def directly(ids)
      @x, @q, @k, @v, @context, @sum, @scores, @inner, @pooled = activation_lengths.map { |length| floats(length) }
      answer(ids) { encode(CudaGraph::Stream.default) }
    end

    # Captures a run whose activations are scratch.
    def encode_in_scratch(stream, buffers = [])
      length = activation_lengths[buffers.length]
      return stream.scratch(length, dtype: :float32) { encode_in_scratch(stream, [*buffers, _1]) } if length

      @x, @q, @k, @v, @context, @sum, @scores, @inner, @pooled = buffers
      encode(stream)
    end

    # From the length and ids in pinned memory to the embedding in pinned memory.
    def encode(stream)
      @stream = stream
      stream.memcpy(from: @sentence, to: @input)
      embed
      @layers.times do |layer|
        attend(layer)
        feed_forward(layer)
      end
      launch(:mean_pool, @pooled, @x, @length, grid: 1, block: @hidden)
      launch(:l2_normalize, @pooled, grid: 1, block: @hidden)
      stream.memcpy(from: @pooled, to: @output)
    end

    # Fills all that a run writes with NaN, so that none can pass on an earlier one's result.
    def poison
      [@x, @q, @k, @v, @context, @sum, @scores, @inner, @pooled].each do |buffer|
        CudaGraph::Stream.default.memset(buffer, Float::NAN)
      end
      CudaGraph::Stream.default.synchronize
      @output.write([Float::NAN] * @hidden)
    end

    protected

    def allocate_ends(tokens)
      @tokens = tokens
      @sentence = CudaGraph::PinnedBuffer.new(1 + tokens, dtype: :int32)
      @input = CudaGraph::Buffer.new(1 + tokens, dtype: :int32)
      @length = @input.slice(0, 1)
      @output = CudaGraph::PinnedBuffer.new(@hidden, dtype: :float32)
    end

    private

    def embed
      tables = { word: VOCABULARY, position: POSITIONS, type: 2 }.map { |name, rows| weight(name, rows * @hidden) }
      launch(:embed, @sum, @input.slice(1, @tokens), *tables, grid: @tokens, block: @hidden)
      normalize(:embeddings)
    end

    def attend(layer)
      { query: @q, key: @k, value: @v }.each { |name, y| linear([layer, name], @x, y) }
      launch(:attention_scores, @scores, @q, @k, @hidden, HEAD_SIZE, 1 / Math.sqrt(HEAD_SIZE),
             grid: [@tokens, @heads], block: @tokens)
      launch(:masked_softmax, @scores, @length, @tokens, grid: @tokens * @heads, block: 32)
      launch(:attention_context, @context, @scores, @v, HEAD_SIZE, grid: @tokens, block: @hidden)
      residual([layer, :attention], @context)
    end

    def feed_forward(layer)
      linear([layer, :intermediate], @x, @inner)
      launch(:gelu, @inner, @inner.length, threads: @inner.length)
      residual([layer, :output], @inner)
    end

    def residual(name, input)
      linear(name, input, @sum)
      launch(:add_residual, @sum, @x, @sum.length, threads: @sum.length)
      normalize(name)
    end

    def linear(name, x, y)
      n = y.length / @tokens
      k = x.length / @tokens
      @stream.gemm(x, weight([name, :matrix], n * k), y, m: @tokens, n:, k:, transpose_b: true)
      launch(:add_bias, y, weight([name, :bias], n), y.length, n, threads: y.length)
    end

    def normalize(name)
      launch(:layer_norm, @x, @sum, weight([name, :gamma], @hidden, 1.0), weight([name, :beta], @hidden), EPSILON,
             grid: @tokens, block: @hidden)
    end

    def weight(name, length, centre = 0.0)
      @weights[name] ||= floats(length).tap do |buffer|
        launch(:random_fill, buffer, length, @weights.size + 1, centre, 0.06, threads: length)
      end
    end

    def activation_lengths = [*[@tokens * @hidden] * 6, @heads * @tokens * @tokens, 4 * @tokens * @hidden, @hidden]

    def floats(length) = CudaGraph::Buffer.new(length, dtype: :float32)

    def launch(kernel, ...) = @stream.launch(@program[kernel], ...)
  end
end
