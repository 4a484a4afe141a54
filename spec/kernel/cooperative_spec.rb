# frozen_string_literal: true

RSpec.describe "A cooperative launch" do
  path = File.join(__dir__, "cooperative.cu")
  before(:context) { @program = CudaGraph.load(path) }

  let(:program) { @program }
  let(:stream) { CudaGraph::Stream.new }
  let(:values) { ints(*0...256) }

  def rotate(stream, buffer = values, turns = 1, **options)
    stream.launch(program[:rotate], buffer, turns, grid: 8, block: 32, cooperative: true, **options)
  end

  def rotated(turns, block = 32) = (0...256).to_a.rotate(turns * block)

  it "lets a grid synchronize, from a stream, a kernel and a graph" do
    rotate(stream, values, 2).synchronize
    program[:rotate].launch(values, 1, grid: [2, 2, 2], block: [8, 4], cooperative: true, stream:).synchronize
    graph = CudaGraph::Graph.new
    node = graph.add_kernel(program[:rotate], values, 1, threads: 256, block: 32, cooperative: true)
    graph.instantiate.launch(times: 2).synchronize
    expect(values.to_a).to eq(rotated(5))
    expect(node).to have_attributes(cooperative: true, cooperative?: true)
    expect(graph.to_dot).to include("grid 8, block 32, cooperative")
  end

  it "passes padded parameters, or none, and takes a barrier in two halves" do
    total = ints(0)
    affine = [1, 2.0, 30].pack("cx7dsx6")
    queue = lambda do |on|
      on.launch(program[:gather], 4, affine, values, 500, total, grid: 5, block: 64, cooperative: true)
      on.launch(program[:no_parameters], grid: 3, block: 32, cooperative: true)
    end
    queue.call(stream).synchronize
    replay(&queue)
    expect(total.to_a).to eq([2 * ((5 * 534) + 20)])
  end

  it "runs as many blocks as the card holds, and refuses one more with both numbers" do
    most = program[:rotate].resident_blocks(block: 32, shared_memory: 20_000)
    buffer = ints(*0...(most * 32))
    rotate(stream, buffer, 3, grid: most, shared_memory: 20_000).synchronize
    expect(buffer.to_a).to eq((0...(most * 32)).to_a.rotate(96))
    expect { rotate(stream, buffer, grid: most + 1, shared_memory: 20_000) }
      .to raise_error(ArgumentError, /rotate: all #{most + 1} blocks .* holds #{most} with 32 threads and 20000 bytes/)
  end

  it "runs in a loop's body and in a child graph, and is profiled" do
    left = ints(3)
    child = capture { |inner| rotate(inner) }
    graph = capture do |outer|
      outer.while_loop(left) do |body|
        rotate(body)
        body.launch(program[:count_down], left, threads: 1)
      end
    end
    graph.add_child(child, after: graph.nodes.last)
    executable = graph.instantiate.run
    expect(values.to_a).to eq(rotated(4))
    executable.profile(runs: 1)
    expect(values.to_a).to eq(rotated(5))
  end

  it "runs on parallel branches" do
    other = ints(*0...256)
    replay { |outer| outer.parallel(->(branch) { rotate(branch) }, ->(branch) { rotate(branch, other, 2) }) }
    expect([values.to_a, other.to_a]).to eq([rotated(1), rotated(2)])
  end

  it "stays cooperative through set, rebind and disable, and refuses a grid that has grown too large" do
    blocks = CudaGraph.param(:blocks, 2)
    executable = capture { |inner| rotate(inner, ints(0), grid: blocks, label: :turn) }.instantiate
    executable.update_node(:turn, args: [values, 1])
    executable.set(blocks: 8).run
    expect { executable.set(blocks: 1_000_000) }.to raise_error(ArgumentError, /all 1000000 blocks .* holds \d+/)
    executable.disable(:turn).run.enable(:turn).run
    other = ints(*0...256)
    executable.rebind(values => other).run
    expect([values.to_a, other.to_a]).to eq([rotated(2), rotated(1)])
  end

  [false, true].each do |optimize|
    it "is switched on and off by every kind of update#{", when optimized" if optimize}" do
      out = ints(-1)
      body = lambda do |cooperative|
        proc do |inner|
          inner.launch(program[:count_down], out, threads: 1)
          inner.launch(program[:is_cooperative], out, threads: 1, cooperative:, label: :probe)
        end
      end
      graph = capture(&body[false])
      executable = graph.instantiate(optimize:)
      changes = [-> {}, -> { executable.update_node(:probe, cooperative: true) },
                 -> { executable.update_node(:probe, threads: 2) }, -> { executable.recapture(&body[false]) },
                 -> { executable.update(graph.tap { graph[:probe].update(cooperative: true) }) }]
      expect(changes.map { |change| change.call.then { executable.run && out[0] } }).to eq([0, 1, 1, 0, 1])
    end
  end

  it "keeps its order in an optimized graph, with ordinary edges" do
    outs = Array.new(3) { ints(5) }
    graph = capture { |inner| outs.each { |out| inner.launch(program[:count_down], out, threads: 1) } }
    executable = graph.instantiate(optimize: true)
    executable.update_node(graph.nodes[1], cooperative: true)
    reasons = graph.nodes.each_cons(2).map { |pair| executable.optimized_graph.reason(*pair) }
    expect(reasons).to all(have_attributes(kind: :fixed, programmatic?: false, message: /launched cooperatively/))
    executable.run
    expect(outs.flat_map(&:to_a)).to eq([4, 4, 4])
  end

  it "takes only true or false" do
    expect { rotate(stream, cooperative: 1) }.to raise_error(TypeError, /cooperative: must be true or false/)
  end

  context "when it is left out" do
    it "is asked for at once by a kernel that could never finish" do
      message = /always_syncs: it calls grid.sync\(\).* cooperative: true/
      expect { stream.launch(program[:always_syncs], values, threads: 64) }.to raise_error(ArgumentError, message)
      node = CudaGraph::Graph.new.add_kernel(program[:always_syncs], values, threads: 64, cooperative: true)
      expect { node.update(cooperative: false) }.to raise_error(ArgumentError, message)
    end

    it "is not needed by a kernel that does not reach its grid.sync(), or has none" do
      out = ints(0, 0, 0, 0)
      stream.launch(program[:ranks], out, grid: 2, block: 2).launch(program[:may_sync], out, 0, threads: 2).synchronize
      expect(out.to_a).to eq([7, 7, 2, 3])
    end

    it "is named by the fault of a kernel that reaches its grid.sync()" do
      message = output_of(<<~RUBY)
        CudaGraph.load(#{path.inspect})[:may_sync].launch(Buffer.new(4, dtype: :int32), 1, threads: 4)
        begin; Stream.default.synchronize; rescue KernelFault => error; puts error.message; end
      RUBY
      expect(message).to include("may_sync", "grid.sync()", "cooperative: true")
    end
  end

  context "on the simulator", :simulator do
    it "reports a barrier that a block never reaches" do
      stream.launch(program[:skips_sync], grid: 3, block: 32, cooperative: true)
      expect { stream.synchronize }
        .to raise_error(CudaGraph::KernelFault, /grid.sync\(\), which cannot complete: 2 of 3 .*cooperative.cu:\d+/m)
    end

    it "runs a kernel that is built for debugging" do
      debugged = CudaGraph.compile(File.read(path), options: ["-G"])
      stream.launch(debugged[:rotate], values, 2, grid: 8, block: 32, cooperative: true).synchronize
      expect(values.to_a).to eq(rotated(2))
    end
  end
end
