# frozen_string_literal: true

RSpec.describe "A launch in clusters" do
  before(:context) do
    skip "needs a card with clusters" if CudaGraph::Device.current.compute_capability_major < 9
    @program = CudaGraph.load(File.join(__dir__, "clusters.cu"))
  end

  let(:program) { @program }
  let(:stream) { CudaGraph::Stream.new }
  let(:out) { ints(*[0] * 16) }

  def pass(stream, name = :pass_on, **options) = stream.launch(program[name], out, grid: 16, block: 32, **options)

  def passed(size) = (0...16).each_slice(size).flat_map(&:rotate)

  it "lets blocks read one another's shared memory, from a stream and from a graph" do
    [1, 2, 8].each do |cluster|
      pass(stream, cluster:).synchronize
      expect(out.to_a).to eq(passed(cluster))
    end
    graph = CudaGraph::Graph.new
    node = graph.add_kernel(program[:pass_on], out, threads: 512, block: 32, cluster: 4)
    graph.instantiate.run
    expect([out.to_a, node.cluster]).to eq([passed(4), [4, 1, 1]])
    expect(graph.to_mermaid).to include("grid 16, block 32, cluster 4")
  end

  it "takes 16 blocks on a card that has room for them" do
    skip "needs a data-centre card" unless [9, 10].include?(CudaGraph::Device.current.compute_capability_major)
    pass(stream, cluster: 16).synchronize
    expect(out.to_a).to eq(passed(16))
  end

  it "takes three dimensions" do
    program[:pass_on].launch(out, grid: [4, 2, 2], block: 32, cluster: [2, 1, 2], stream:).synchronize
    expect(out.to_a).to eq([1, 8, 3, 10, 5, 12, 7, 14, 9, 0, 11, 2, 13, 4, 15, 6])
  end

  it "uses the size that is compiled in, whether or not it is given again" do
    pass(stream, :pass_in_pairs).synchronize
    expect(out.to_a).to eq(passed(2))
    graph = capture { |inner| [inner.memset(out, 0), pass(inner, :pass_in_pairs, cluster: 2)] }
    graph.instantiate.run
    expect([out.to_a, graph.nodes.last.cluster]).to eq([passed(2), [2, 1, 1]])
  end

  it "updates distributed shared memory atomically" do
    random = Random.new(1)
    values = Array.new(2000) { random.rand(16) }
    stream.launch(program[:histogram], ints(*values), 2000, out, 4, grid: 8, block: 64, cluster: 4, shared_memory: 16)
    stream.synchronize
    expect(out.to_a).to eq(values.tally.sort.map(&:last))
  end

  it "tells which block an address is in" do
    stream.launch(program[:inspect], out, grid: 2, block: 1, cluster: 2).synchronize
    expect(out.to_a.first(2)).to eq([100, 111])
  end

  it "can be cooperative too" do
    total = ints(0)
    options = { grid: 16, block: 32, cluster: 2, cooperative: true }
    stream.launch(program[:pass_then_sum], out, total, **options).synchronize
    replay { |inner| inner.launch(program[:pass_then_sum], out, total, **options) }
    expect(total[0]).to eq(2 * passed(2).each_with_index.sum { |value, block| value * block })
  end

  it "runs in a loop's body, and is profiled" do
    left = ints(2)
    graph = capture do |outer|
      outer.while_loop(left) do |body|
        pass(body, cluster: 4)
        body.launch(program[:count_down], left, threads: 1)
      end
    end
    graph.instantiate.profile(runs: 1)
    expect([out.to_a, left[0]]).to eq([passed(4), 0])
  end

  [false, true].each do |optimize|
    it "takes on another size by every kind of update#{", when optimized" if optimize}" do
      body = lambda do |cluster|
        proc do |inner|
          inner.launch(program[:count_down], out, threads: 1)
          inner.launch(program[:shape], out, grid: [8, 2], block: 32, cluster:, label: :probe)
        end
      end
      graph = capture(&body[CudaGraph.param(:size, 2)])
      executable = graph.instantiate(optimize:)
      changes = [-> {}, -> { executable.set(size: 4) }, -> { executable.update_node(:probe, cluster: [2, 2]) },
                 -> { executable.update_node(:probe, grid: [4, 4]) }, lambda {
                                                                        executable.update_node(:probe, cluster: nil)
                                                                      },
                 -> { executable.recapture(&body[8]) },
                 -> { executable.update(graph.tap { graph[:probe].update(cluster: [1, 2]) }) }]
      expect(changes.map { |change| change.call.then { executable.run && out[0] } })
        .to eq([211, 411, 221, 221, 111, 811, 121])
    end
  end

  {
    "a grid that it does not divide" => [:pass_on, { cluster: 3 }, /grid of \[16, 1, 1\] .* clusters of \[3, 1, 1\]/],
    "a grid that it does not divide in y" => [:pass_on, { cluster: [1, 2] }, /clusters of \[1, 2, 1\]/],
    "a grid that its compiled size does not divide" => [:pass_in_pairs, { grid: 5 }, /\[5, 1, 1\] .* \[2, 1, 1\]/],
    "a size other than the compiled one" => [:pass_in_pairs, { cluster: 4 }, /must be \[2, 1, 1\].*__cluster_dims__/],
    "more blocks than the card allows" => [:pass_on, { grid: 32, cluster: 32 }, /has 32 blocks, .* at most (8|16)/],
    "more blocks than the kernel allows" => [:pass_in_fours_at_most, { cluster: 8 }, /kernel allows at most 4/],
    "no blocks" => [:pass_on, { cluster: 0 }, /cluster: must be within 1/],
    "four dimensions" => [:pass_on, { cluster: [1] * 4 }, /up to three dimensions/]
  }.each do |what, (name, options, message)|
    it "refuses #{what}" do
      expect { pass(stream, name, **options) }.to raise_error(ArgumentError, message)
    end
  end

  it "refuses a set that it would no longer divide, and keeps what it had" do
    executable = capture { |inner| pass(inner, grid: CudaGraph.param(:blocks, 16), cluster: 4) }.instantiate
    expect { executable.set(blocks: 6) }.to raise_error(ArgumentError, /\[6, 1, 1\] .* \[4, 1, 1\]/)
    executable.run
    expect(out.to_a).to eq(passed(4))
  end

  it "keeps a graph from running on a card without clusters" do
    graph = capture { |inner| add(inner, ints(0, 0), 1, block: 1, cluster: 2) }
    expect(graph).to run_on("sm_90")
    expect { expect(graph).to run_on("sm_86") }.to raise_error(/clusters of 2 blocks, but that card allows 1/)
  end

  context "on the simulator", :simulator do
    def careless(*syncs)
      stream.launch(program[:careless], ints(*[0] * 64), *syncs, grid: 2, block: 32, cluster: 2).synchronize
    end

    it "finds a read that does not wait for the other block's write" do
      expect { careless(false, true) }
        .to raise_error(CudaGraph::KernelFault, /`index`.* of block \(0,0,0\) read at clusters.cu:\d+ with no barrier/)
    end

    it "finds a block that does not stay for the other's read" do
      expect { careless(true, false) }.to raise_error(CudaGraph::KernelFault, /exited.*clusters.cu:\d+/m)
    end

    it "runs a kernel that is built for debugging" do
      debugged = CudaGraph.compile(File.read(File.join(__dir__, "clusters.cu")), options: ["-G"])
      stream.launch(debugged[:pass_on], out, grid: 16, block: 32, cluster: 4).synchronize
      expect(out.to_a).to eq(passed(4))
    end

    it "needs sm_90, unless a cluster is one block" do
      message = output_of(<<~RUBY, env: { "CUDA_GRAPH_SIMULATE" => "sm_86" })
        program[:add].launch(Buffer.new(2, dtype: :int32), 1, grid: 2, block: 1, cluster: 1).synchronize
        begin; program[:add].launch(nil, 1, grid: 2, block: 1, cluster: 2); rescue ArgumentError => e; puts e; end
      RUBY
      expect(message).to include("cluster: needs compute capability 9.0", "has 8.6")
    end
  end
end
