# frozen_string_literal: true

require "spec_helper"

RSpec.describe "gemm" do
  def matrix(rows, dtype: :float32) = CudaGraph::Buffer.from(rows.flatten, dtype:)

  def zeros(length, dtype: :float32) = CudaGraph::Buffer.new(length, dtype:)

  def product(left, right) = left.map { |row| right.transpose.map { |column| row.zip(column).sum { |x, y| x * y } } }

  let(:stream) { CudaGraph::Stream.default }
  let(:a) { matrix([[1, 2, 3], [4, 5, 6]]) }
  let(:b) { matrix([[7, 8], [9, 10], [11, 12]]) }
  let(:c) { zeros(4) }
  let(:sizes) { { m: 2, n: 2, k: 3 } }

  %i[float16 bfloat16 float32 float64].product([false, true], [false, true]) do |dtype, transpose_a, transpose_b|
    it "multiplies #{dtype} with transpose_a: #{transpose_a}, transpose_b: #{transpose_b}, queued and replayed" do
      random = Random.new(5)
      left, right, old = [[5, 7], [7, 3], [5, 3]].map { |m, n| Array.new(m) { Array.new(n) { random.rand(-3..3) } } }
      inputs = [transpose_a ? left.transpose : left, transpose_b ? right.transpose : right].map { matrix(_1, dtype:) }
      queued, replayed = Array.new(2) { matrix(old, dtype:) }
      options = { m: 5, n: 3, k: 7, alpha: 2, beta: -0.5, transpose_a:, transpose_b: }

      stream.gemm(*inputs, queued, **options)
      replay { |s| s.gemm(*inputs, replayed, **options) }

      expected = product(left, right).flatten.zip(old.flatten).map { |sum, was| (2 * sum) - (0.5 * was) }
      expect([queued.to_a, replayed.to_a]).to eq([expected] * 2)
    end
  end

  it "sums 16-bit floats in 32 bits" do
    ones = matrix([1] * 8192, dtype: :float16)
    total = zeros(1, dtype: :float16)
    stream.gemm(ones, ones, total, m: 1, n: 1, k: 8192)
    expect(total.to_a).to eq([8192])
  end

  it "does not read c when beta is 0, and leaves the elements beyond it alone" do
    stream.gemm(a, b, result = matrix(([Float::NAN] * 4) + [9]), **sizes)
    expect(result.to_a).to eq([58, 64, 139, 154, 9])
  end

  it "scales c when k is 0, and does nothing when m is" do
    c.write([1, 2, 3, 4])
    replay do |s|
      s.gemm(a, b, c, m: 2, n: 2, k: 0, beta: 3)
      s.gemm(a, b, c, m: 0, n: 2, k: 3)
    end
    expect(c.to_a).to eq([3, 6, 9, 12])
  end

  it "runs on the stream that it is given, after a gemm on another" do
    first, second = Array.new(2) { CudaGraph::Stream.new(non_blocking: true) }
    ones = zeros(6)
    first.gemm(a, b, c, **sizes).synchronize
    second.host { sleep 0.05 }.memset(ones, 1)
    2.times { second.gemm(ones, b, c, beta: 1, **sizes) }
    second.synchronize
    expect(c.to_a).to eq([112, 124, 193, 214])
  end

  it "works as the first call of a process, inside a capture" do
    expect(output_of(<<~RUBY, prelude: false)).to eq("[11.0]\n")
      require "cuda_graph"
      c = nil
      graph = CudaGraph::Graph.capture do |stream|
        stream.handle
        a, b, c = [[1, 2], [3, 4], [0]].map { |values| CudaGraph::Buffer.from(values, dtype: :float32) }
        stream.gemm(a, b, c, m: 1, n: 1, k: 2)
      end
      graph.instantiate.run
      p c.to_a
    RUBY
  end

  context "with a shape that needs a workspace" do
    let(:sizes) { { m: 32, n: 32, k: CudaGraph.backend == :cuda ? 65_536 : 64 } }

    def filled(value) = zeros(32 * sizes[:k]).tap { |buffer| stream.memset(buffer, value) }

    it "gives parallel branches a workspace each" do
      ones = filled(1)
      inputs = [1, 2, 3, 4].to_h { |value| [filled(value), zeros(1024)] }
      graph = capture { |s| s.parallel(inputs.map { |x, y| ->(branch) { branch.gemm(x, ones, y, **sizes) } }) }
      stream.synchronize
      [graph, graph.clone].each { |copy| copy.instantiate.run(times: 3) }
      expect(inputs.values.map { |result| result.to_a.uniq }).to eq([1, 2, 3, 4].map { |value| [value * sizes[:k]] })
    end

    it "runs in a loop body" do
      ones = filled(1)
      total = zeros(1024)
      left = ints(3)
      replay do |s|
        s.while_loop(left) do |body|
          body.gemm(ones, ones, total, **sizes, beta: 1)
          add(body, left, -1)
        end
      end
      expect(total.to_a.uniq).to eq([3 * sizes[:k]])
    end
  end

  it "reads from and writes to scratch" do
    replay do |s|
      s.scratch(4, dtype: :float32) do |square|
        s.gemm(a, b, square, **sizes)
        s.gemm(square, matrix([[0, 1], [1, 0]]), c, m: 2, n: 2, k: 2)
      end
    end
    expect(c.to_a).to eq([64, 58, 154, 139])
  end

  it "is a node that tells what it was given, and can be edited" do
    graph = CudaGraph::Graph.new
    node = graph.add_gemm(a, b, c, **sizes, alpha: 2, label: :layer)
    expect(node).to have_attributes(type: :gemm, a:, b:, c:, **sizes, alpha: 2, beta: 0, transpose_a: false)
    expect(graph).to have_nodes(gemm: 1)
    expect(graph.to_dot).to include("2x3 by 3x2 float32")

    node.update(b: a, transpose_b: true, alpha: 1)
    graph.instantiate.run
    expect(c.to_a).to eq([14, 32, 32, 77])
  end

  it "follows set, rebind, update_node and recapture" do
    executable = capture { |s| s.gemm(a, b, c, **sizes, alpha: CudaGraph.param(:scale, 1), label: :it) }.instantiate
    other = zeros(4)
    seen = [executable.set(scale: 2).run && c.to_a, executable.set(scale: 0).run && c.to_a]
    seen << (executable.set(scale: 1).rebind(c => other).run && other.to_a)
    seen << (executable.update_node(:it, k: 1).run && other.to_a)
    expect(executable.recapture { |s| s.gemm(b, a, c, m: 1, n: 3, k: 2) }).not_to be_reinstantiated
    seen << (executable.run && c.to_a)
    expect(seen).to eq([[116, 128, 278, 308], [0, 0, 0, 0], [58, 64, 139, 154], [7, 8, 14, 16], [39, 54, 69, 0]])
  end

  it "is timed by a profile, and cannot be disabled" do
    executable = capture { |s| s.gemm(a, b, c, **sizes, label: :it) }.instantiate
    expect(executable.profile.nodes.map { |row| row.node.type }).to eq([:gemm])
    expect { executable.disable(:it) }.to raise_error(ArgumentError, /of type :gemm/)
  end

  it "finds two unordered gemms into one result", :simulator do
    graph = CudaGraph::Graph.new
    2.times { graph.add_gemm(a, b, c, **sizes) }
    expect(graph).not_to be_race_free
  end

  it "refuses bad arguments before anything is queued" do
    expect { stream.gemm(a, b, c, m: 3, n: 2, k: 3) }.to raise_error(ArgumentError, /3 × 3 = 9 elements in a/)
    expect { stream.gemm(a, b, zeros(4, dtype: :float64), **sizes) }.to raise_error(TypeError, /does not convert/)
    expect { stream.gemm(*Array.new(3) { ints(1) }, m: 1, n: 1, k: 1) }.to raise_error(TypeError, /float16, bfloat16/)
    expect { stream.gemm(a, b, a, **sizes) }.to raise_error(ArgumentError, /c overlaps a/)
    expect { stream.gemm(a, b, c, **sizes, k: -1) }.to raise_error(ArgumentError, /gemm's k must be within/)
    expect { stream.gemm(a, b, c, **sizes, alpha: true) }.to raise_error(TypeError, /alpha:/)
    expect { stream.gemm(a, b, c, **sizes, transpose_a: "no") }.to raise_error(TypeError, /true or false/)
    expect(c.to_a).to eq([0, 0, 0, 0])
  end
end
