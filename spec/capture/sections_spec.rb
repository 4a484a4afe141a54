# frozen_string_literal: true

RSpec.describe "Stream#section" do
  let(:x) { ints(0) }

  def sections(graph) = graph.nodes.map(&:section)

  def fork_from(stream, side = CudaGraph::Stream.new) = side.wait(CudaGraph::Event.new.tap { stream.record(_1) })

  it "names the nodes captured inside, joins nested names, and changes no work" do
    graph = capture do |stream|
      append(stream, x, 1)
      stream.section(:outer) do
        append(stream, x, 2)
        stream.section("inner") { |same| append(same, x, 3) }
        append(stream, x, 4)
      end
      append(stream, x, 5)
    end
    graph.instantiate.run
    expect(sections(graph)).to eq([nil, "outer", "outer/inner", "outer", nil])
    expect([edge_ids(graph), x[0]]).to eq([[[0, 1], [1, 2], [2, 3], [3, 4]], 12_345])
  end

  it "returns the block's value, and outside a capture only runs the block" do
    stream = CudaGraph::Stream.new
    expect(stream.section(:now) { |same| append(same, x, 7) && :value }).to eq(:value)
    expect(stream.synchronize && x[0]).to eq(7)
    later = capture(stream:) { expect(stream.section(:later) { stream.memset(x) }.id).to eq(0) }
    expect(sections(later)).to eq(["later"])
  end

  it "ends however its block is left" do
    graph = capture do |stream|
      expect { stream.section(:raised) { stream.memset(x) && raise("stop") } }.to raise_error("stop")
      catch(:out) { stream.section(:thrown) { throw :out } }
      stream.memset(x)
    end
    expect(sections(graph)).to eq(["raised", nil])
  end

  it "ends with its capture, even if its Fiber is never resumed" do
    graph = capture { |stream| Fiber.new { stream.section(:left) { Fiber.yield } }.resume }
    expect(graph.add_empty.section).to be_nil
  end

  it "reaches into branches, bodies and scratch" do
    graph = capture do |stream|
      stream.section(:all) do
        stream.parallel(->(one) { one.section(:one) { one.memset(x) } }, ->(two) { two.memset(ints(0)) })
        stream.if_then(x, otherwise: ->(other) { other.memset(x) }) { |body| body.section(:then) { body.memset(x) } }
        stream.scratch(4) { nil }
        stream.while_loop(x).body.add_memset(x)
      end
    end
    expect(sections(graph)).to eq(["all/one", *["all"] * 5])
    expect(graph.nodes.flat_map(&:bodies).flat_map { sections(_1) }).to eq(%w[all/then all all])
  end

  it "names a forked stream's nodes for just as long as the block runs" do
    graph = capture do |stream|
      early = fork_from(stream)
      late = stream.section(:a) { early.memset(x) && fork_from(early).tap { _1.memset(x) } }
      late.memset(x)
      last = CudaGraph::Stream.new
      last.section(:b) { fork_from(late, last).memset(x) }
      fork_from(last, stream)
    end
    expect(sections(graph)).to eq(["a", "a", nil, "b"])
  end

  it "keeps apart the threads that record into one capture" do
    buffers = [ints(0), ints(0)]
    graph = capture do |stream|
      one, two = Array.new(2) { fork_from(stream) }
      one.section(:one) do
        elsewhere { two.memset(buffers[1]) && two.section(:two) { two.memset(buffers[1]) } }
        one.memset(buffers[0])
      end
      [one, two].each { fork_from(_1, stream) }
    end
    expect(sections(graph)).to eq([nil, "two", "one"])
  end

  it "leaves a child's nodes, and another capture's, with their own sections" do
    graph = capture do |stream|
      stream.section(:outer) { stream.embed(capture { |other| other.section(:inner) { other.memset(x) } }) }
    end
    expect([sections(graph), sections(graph[0].child)]).to eq([["outer"], ["inner"]])
  end

  it "stays through a clone and an update, and follows a recapture" do
    graph = capture { |stream| stream.section(:old) { add(stream, x, 1) } }
    expect(graph.clone[0].update(args: [x, 2], label: :new).section).to eq("old")
    executable = graph.instantiate
    executable.recapture { |stream| stream.section(:new) { add(stream, x, 3) } }
    expect([executable.profile.nodes[0].node.section, x[0]]).to eq(["new", 3])
  end

  it "is named in messages about a node" do
    graph = capture { |stream| stream.section("a\nb") { stream.host(label: :log) { nil } } }
    expect { graph.instantiate.disable(:log) }.to raise_error(ArgumentError, /node 0 "log" in section "a\\nb"/)
  end

  it "takes a name in any encoding, and keeps a copy" do
    names = ["größe".encode("UTF-16LE"), "größe".encode("ISO-8859-1"), "größe".b, +"a\xFF"]
    graph = capture { |stream| names.each { |name| stream.section(name) { name.clear && stream.memset(x) } } }
    expect(sections(graph)).to eq([*["größe"] * 3, "a\uFFFD"])
  end

  it "needs a name and a block, inside a capture or not" do
    refusals = lambda do |stream|
      expect { stream.section(:part) }.to raise_error(ArgumentError, "section needs a block")
      expect { stream.section("") { raise "not reached" } }.to raise_error(ArgumentError, /cannot be empty/)
      expect { stream.section(nil) { raise "not reached" } }.to raise_error(TypeError, /String or a Symbol, not/)
    end
    refusals.call(CudaGraph::Stream.new)
    capture(&refusals)
  end
end
