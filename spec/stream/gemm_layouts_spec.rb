# frozen_string_literal: true

require "spec_helper"

RSpec.describe "gemm with batches, strides and a bias" do
  let(:stream) { CudaGraph::Stream.default }
  let(:random) { Random.new(11) }

  def buffer(values, dtype = :float32) = CudaGraph::Buffer.from(values, dtype:)

  def zeros(length, dtype = :float32) = CudaGraph::Buffer.new(length, dtype:)

  # The place of each element of each matrix of an operand, by batch, row and column of the product.
  def places(call, name, rows, columns)
    width, height = call[:"transpose_#{name}"] ? [rows, columns] : [columns, rows]
    leading = call[:"ld#{name}"] || width
    stride = call[:"stride_#{name}"] || (leading * height)
    Array.new(call.fetch(:batch, 1)) do |index|
      stored = Array.new(height) { |row| Array.new(width) { |column| (index * stride) + (row * leading) + column } }
      next stored unless call[:"transpose_#{name}"]

      Array.new(rows) { |row| stored.map { _1[row] } }
    end
  end

  # For each element of the result: its place, its column, and the sum of its products.
  def sums(a, b, call)
    call => { m:, n:, k: }
    places(call, :a, m, k).zip(places(call, :b, k, n), places(call, :c, m, n)).flat_map do |left, right, result|
      [*0...m].product([*0...n]).map do |row, column|
        [result[row][column], column, left[row].zip(right).sum { |term, others| a[term] * b[others[column]] }]
      end
    end
  end

  def reference(a, b, c, bias, call)
    sums(a, b, call).each_with_object(c.dup) do |(place, column, sum), out|
      out[place] = (call.fetch(:alpha, 1) * sum) + (call.fetch(:beta, 0) * c[place]) + (bias ? bias[column] : 0)
    end
  end

  # Small integers, which every dtype and TF32 hold exactly.
  def small(count) = Array.new(count) { random.rand(-2..2) }

  def shifted(values, dtype, offset) = buffer(([0] * offset) + values, dtype).slice(offset, values.length)

  # `offset` takes the buffers off their alignment.
  def expect_product(input, output, bias:, offset: 0, **call)
    a, b, c = Array.new(3) { small(1200) }
    row = small(call[:n]) if bias
    inputs = [a, b].map { shifted(_1, input, offset) }
    queued, replayed = Array.new(2) { shifted(c, output, offset) }
    keywords = { **call, bias: row && shifted(row, output, offset) }
    stream.gemm(*inputs, queued, **keywords)
    replay { |s| s.gemm(*inputs, replayed, **keywords) }
    expect([queued.to_a, replayed.to_a]).to all(eq(reference(a, b, c, row, call))), "wrong for #{call} +#{offset}"
  end

  calls = [
    { m: 3, n: 5, k: 4, batch: 3 },
    { m: 8, n: 16, k: 8, batch: 2, alpha: 2, beta: -1 },
    { m: 3, n: 5, k: 4, lda: 7, ldb: 6, ldc: 9, beta: 1 },
    { m: 3, n: 5, k: 4, batch: 4, stride_b: 0, stride_c: 17, transpose_a: true, lda: 5 },
    { m: 8, n: 8, k: 8, batch: 3, lda: 24, ldb: 24, ldc: 24, stride_a: 8, stride_b: 8, stride_c: 8, transpose_b: true },
    { m: 1, n: 1, k: 1, batch: 2, stride_a: 0 }, { m: 1, n: 7, k: 9 }, { m: 7, n: 1, k: 9, tf32: true },
    { m: 16, n: 16, k: 16, tf32: true }, { m: 2, n: 3, k: 0, batch: 2, beta: 2 }, { m: 2, n: 3, k: 4, alpha: 0 },
    { m: 2, n: 3, k: 4, batch: 0 }
  ]
  dtypes = [*%i[float16 bfloat16 float32 float64].map { [_1, _1] }, %i[float16 float32], %i[bfloat16 float32]]

  dtypes.product([false, true]) do |(input, output), bias|
    it "multiplies #{input} into #{output} #{bias ? "with" : "without"} a bias, aligned and not", :aggregate_failures do
      calls.product([0, 1]) { |call, offset| expect_product(input, output, bias:, offset:, **call) }
    end
  end

  it "keeps a sum that float16 could not hold, in a float32 c" do
    large = buffer([256] * 8, :float16)
    stream.gemm(large, large, total = zeros(1), m: 1, n: 1, k: 8, bias: buffer([1]))
    expect(total.to_a).to eq([524_289])
  end

  it "rounds float32 inputs only with tf32: true" do
    size = CudaGraph.backend == :cuda ? 256 : 4
    nearly_one, one = [1 + (2.0**-13), 1].map { |value| zeros(size * size).tap { stream.memset(_1, value) } }
    sums = [false, true].product([nil, zeros(size)]).map do |tf32, bias|
      stream.gemm(nearly_one, one, result = zeros(size * size), m: size, n: size, k: size, tf32:, bias:)
      result.to_a.uniq
    end
    expect(sums).to eq(([[size * (1 + (2.0**-13))]] * 2) + ([[size]] * 2))
  end

  it "tells and shows its layout, and lets the defaults follow a change of size" do
    graph = CudaGraph::Graph.new
    bias = zeros(2)
    node = graph.add_gemm(zeros(99), zeros(99), zeros(99), m: 3, n: 2, k: 4, batch: 2, lda: 5, stride_b: 0, bias:)
    expect(node).to have_attributes(batch: 2, lda: 5, ldb: 2, ldc: 2, stride_a: 15, stride_b: 0, stride_c: 6, bias:)
    expect(graph.to_dot).to include("batch 2, stride_a 15, stride_b 0, stride_c 6, lda 5, with bias")
    expect(node.update(n: 4, lda: nil, bias: nil, tf32: true))
      .to have_attributes(lda: 4, ldb: 4, stride_a: 12, stride_b: 0, stride_c: 12, bias: nil, tf32: true)
  end

  it "follows rebind, update_node and recapture, in a loop's body and optimized" do
    a, b, c, bias, other = [[1, 2], [3, 4], [0, 0], [10], [20]].map { buffer(_1) }
    once = ints(1)
    work = lambda do |s, **more|
      s.memset(once, 1)
      s.while_loop(once) { |t| t.gemm(a, b, c, m: 1, n: 1, k: 1, label: :it, **more) && t.memset(once, 0) }
    end
    executable = capture { |s| work.call(s, bias:) }.instantiate(optimize: true)
    changes = [-> { executable }, -> { executable.rebind(bias => other) }, -> { executable.update_node(:it, batch: 2) },
               -> { executable.update_node(:it, bias: nil) }, -> { executable.recapture { work.call(_1, bias:) } }]
    expect(changes.map { |change| change.call && executable.run && c.to_a })
      .to eq([[13, 0], [23, 0], [23, 28], [3, 8], [13, 8]])
  end

  it "waits for the work that writes its bias, when it is optimized" do
    a, c, bias = Array.new(3) { buffer([1]) }
    executable = capture do |s|
      s.memset(bias, 5) && s.gemm(a, a, c, m: 1, n: 1, k: 1, bias:)
    end.instantiate(optimize: true)
    expect([executable.optimized_graph.reasons.map(&:kind), executable.run && c[0]]).to eq([[:memory], 6])
  end

  it "refuses the results of a batch exactly when two share an element" do
    a, c = Array.new(2) { zeros(200) }
    verdicts = Array.new(300) do
      call = { m: random.rand(1..3), n: random.rand(1..3), k: 1, batch: random.rand(2..4),
               stride_c: random.rand(0..12) }
      call[:ldc] = call[:n] + random.rand(0..6)
      shared = places(call, :c, call[:m], call[:n]).flatten.tally.values.max > 1
      CudaGraph::Graph.new.add_gemm(a, a, c, **call) && [shared, :accepted]
    rescue ArgumentError => e
      [shared, e.message[/overlap one another/]]
    end
    expect(verdicts.uniq).to contain_exactly([true, "overlap one another"], [false, :accepted])
  end

  it "writes between the rows of its input" do
    both = buffer([1, 0, 2, 0])
    stream.gemm(both, buffer([5]), both.slice(1, 3), m: 2, n: 1, k: 1, lda: 2, ldc: 2)
    expect(both.to_a).to eq([1, 5, 2, 10])
  end

  it "refuses bad keywords before anything is queued" do
    a, b, c = Array.new(3) { buffer([1] * 8) }
    {
      { lda: 1 } => [ArgumentError, /lda is 1, but each row of a has 2/],
      { ldc: 7 } => [ArgumentError, /9 elements in c/],
      { batch: 3 } => [ArgumentError, /12 elements in a, for a batch of 3/], { batch: -1 } => [ArgumentError, /batch/],
      { batch: 2, stride_b: 2**62 } => [ArgumentError, /elements in b/], { tf32: 1 } => [TypeError, /true or false/],
      { batch: 2, stride_c: 0 } => [ArgumentError, /overlap one another/],
      { bias: zeros(3) } => [ArgumentError, /n = 2/], { bias: zeros(2, :float16) } => [TypeError, /bias is/],
      { bias: c.slice(0, 2) } => [ArgumentError, /overlaps bias/]
    }.each { |keywords, error| expect { stream.gemm(a, b, c, m: 2, n: 2, k: 2, **keywords) }.to raise_error(*error) }
    expect { stream.gemm(zeros(1, :float16), zeros(1, :bfloat16), c, m: 1, n: 1, k: 1) }
      .to raise_error(TypeError, /one 16/)
    expect { stream.gemm(a, b, zeros(1, :float16), m: 1, n: 1, k: 1) }.to raise_error(TypeError, /does not convert/)
    expect(c.to_a).to eq([1] * 8)
  end
end
