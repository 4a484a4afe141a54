# frozen_string_literal: true

RSpec.describe CudaGraph::Graph do
  let(:graph) { described_class.new }
  let(:x) { ints(0) }

  def result(graph) = x.write([0]) && graph.instantiate.run && x[0]

  it "starts empty, without touching the device" do
    expect(described_class.new(name: "g")).to have_attributes(
      node_count: 0, root_node_count: 0, captured: false, device_id: nil, instantiated?: false, name: "g",
      inspect: '#<CudaGraph::Graph "g" 0 nodes>'
    )
    expect { described_class.new(flags: 1) }.to raise_error(ArgumentError, /must be 0/)
  end

  it "runs explicit nodes in the order of after:, given nodes or labels" do
    y = ints(0)
    out = pinned_ints(0)
    graph.add_memset(x, 1, label: :first)
    left = add_append(graph, x, 2, after: "first")
    right = graph.add_memcpy(from: [500], to: y)
    join = graph.add_empty(after: [left, right, left])
    graph.add_memcpy(from: x, to: out, after: graph.add_kernel(kernel(:add_from), x, y, threads: 1, after: join))
    expect([result(graph), out[0], graph.root_nodes,
            join.dependencies]).to eq([512, 512, [graph[0], right], [left, right]])
  end

  it "mixes capture and explicit building, either way round" do
    graph = capture { |stream| append(stream, x, 1, label: :one) }
    two = add_append(graph, x, 2, after: :one)
    graph.capture(after: two) { |stream| append(stream, x, 3, label: :three) }
    add_append(graph, x, 4, after: :three)
    expect(result(graph)).to eq(1234)
  end

  it "starts a capture without after: from no dependency" do
    graph.add_empty
    expect(graph.capture { |stream| stream.memset(x) }).to have_attributes(root_node_count: 2, captured?: true)
  end

  it "cannot be read or edited while it is being captured into" do
    node = graph.add_memset(x)
    graph.capture do |stream|
      actions = [-> { graph.nodes }, -> { graph.node_count }, -> { graph.clone }, -> { graph.instantiate },
                 -> { graph.add_empty }, -> { graph.remove(node) }, -> { node.update(value: 1) },
                 -> { stream.embed(graph) }, -> { graph.capture { nil } }, -> { graph.handle }]
      actions.each { |action| expect(&action).to raise_error(CudaGraph::CaptureError, /being captured into/) }
      expect(graph.inspect).to eq("#<CudaGraph::Graph capturing>")
    end
  end

  describe "lookup" do
    it "finds a node by id or label, and gives nil for none" do
      nodes = [graph.add_empty(label: :a), graph.add_empty(label: "b")]
      expect([0, "a", :b, 2, -1, 2**70, :c].map { |key| graph[key] }).to eq([nodes[0], *nodes, nil, nil, nil, nil])
      expect(nodes.map(&:label)).to eq([:a, "b"])
    end

    it "refuses an ambiguous label, and an unknown one where a node is needed" do
      2.times { graph.add_empty(label: :repeated) }
      expect { graph[:repeated] }.to raise_error(ArgumentError, /ambiguous.*node 0.*node 1/)
      expect { graph.add_empty(after: :none) }.to raise_error(ArgumentError, /labelled "none"/)
      expect(graph.remove(graph[0])[:repeated].id).to eq(1)
    end
  end

  describe "editing" do
    let!(:nodes) { (1..3).map { |digit| add_append(graph, x, digit, label: digit) } }

    it "follows the edges as they are added and removed" do
      graph.add_edge("3", nodes[0]).add_edge(nodes[0], nodes[1])
      expect([result(graph), graph.topological_order]).to eq([312, nodes.values_at(2, 0, 1)])
      graph.remove_edge("3", "1").add_edge("2", "3")
      expect([result(graph), graph.edges]).to eq([123, [nodes[0, 2], nodes[1, 2]]])
    end

    it "orders the nodes that are ready by their ids" do
      graph.add_edge(nodes[2], nodes[0])
      expect(graph.topological_order.map(&:id)).to eq([1, 2, 0])
    end

    it "removes a node with its edges, and never reuses its id" do
      graph.add_edge("1", "2").add_edge("2", "3").add_edge("1", "3").remove("2")
      expect([result(graph), edge_ids(graph), graph.add_empty.id]).to eq([13, [[0, 2]], 3])
      expect { nodes[1].type }.to raise_error(CudaGraph::InvalidOperationError, /removed/)
    end

    it "refuses cycles, repeated edges, missing edges and other graphs' nodes, and stays as it was" do
      graph.add_edge("1", "2").add_edge("2", "3")
      expect { graph.add_edge("3", "1") }.to raise_error(ArgumentError, /cycle/)
      expect { graph.add_edge("1", "1") }.to raise_error(ArgumentError, /cycle/)
      expect { graph.add_edge("1", "2") }.to raise_error(ArgumentError, /already/)
      expect { graph.remove_edge("1", "3") }.to raise_error(ArgumentError, /no edge/)
      expect { graph.add_empty(after: graph.clone[0]) }.to raise_error(ArgumentError, /another graph/)
      expect([graph.validate!.node_count, edge_ids(graph)]).to eq([3, [[0, 1], [1, 2]]])
    end

    it "is no longer instantiated after an edit, which does not reach the executable" do
      executable = graph.add_edge("1", "2").add_edge("2", "3").instantiate
      expect { nodes[0].update(args: [x, 9]) }.to change(graph, :instantiated?).from(true).to(false)
      expect([executable.run && x[0], result(graph)]).to eq([123, 923])
    end
  end

  describe "#clone" do
    it "is independent, and keeps the tag and whether it was captured" do
      original = capture { |stream| append(stream, x, 1, label: :one) }
      original.device_id = 3
      copies = [original.clone, original.dup]
      add_append(copies[0], x, 2, after: :one)
      original.destroy!
      expect(copies).to all(have_attributes(device_id: 3, captured: true))
      expect(copies.map { |copy| result(copy) }).to eq([12, 1])
    end
  end

  describe "child graphs" do
    let(:child) { capture { |stream| append(stream, x, 2) && append(stream, x, 3) } }

    it "run as they were when they were embedded, and count as one node" do
      parent = capture { |stream| append(stream, x, 1) && stream.embed(child) && stream.embed(described_class.new) }
      parent.add_child(child, after: parent.nodes.last)
      child[0].update(args: [x, 9])
      child.destroy!
      expect([result(parent), parent.nodes.map(&:type)]).to eq([12_323, %i[kernel child child child]])
    end

    it "can be read but not edited through their node" do
      copy = graph.add_child(child).child
      expect(copy.node_count).to eq(2)
      expect { copy.add_empty }.to raise_error(CudaGraph::InvalidOperationError, /embed it again/)
    end

    it "can be the graph itself" do
      child.add_child(child, after: child[1])
      expect(result(child)).to eq(2323)
    end

    it "are refused, at once, when they would nest too deep or expand too far" do
      wrap = ->(inner, copies) { described_class.new.tap { |outer| copies.times { outer.add_child(inner) } } }
      expect { 40.times.reduce(child) { |inner, _| wrap.call(inner, 1) } }
        .to raise_error(CudaGraph::InvalidOperationError, /32 deep/)
      expect { 30.times.reduce(child) { |inner, _| wrap.call(inner, 2) } }
        .to raise_error(CudaGraph::InvalidOperationError, /at most 4000000 nodes/)
    end
  end

  describe "#handle" do
    it "is an Integer that lasts until an edit" do
      graph.add_memset(x)
      expect(graph.handle).to be_positive.and eq(graph.handle)
      expect { graph.add_empty }.to change(graph, :handle)
    end

    it "is a CUgraph that the driver can read", :gpu do
      require "fiddle"
      address = Fiddle.dlopen("libcuda.so.1")["cuGraphGetNodes"]
      get_nodes = Fiddle::Function.new(address, [Fiddle::TYPE_VOIDP] * 3, Fiddle::TYPE_INT)
      graph.add_empty(after: add_append(graph, x, 1, after: graph.add_memset(x)))
      count = "\0".b * 8
      expect([get_nodes.call(graph.handle, nil, count), count.unpack1("Q")]).to eq([0, 3])
    end
  end

  it "handles a chain too long to recurse over" do
    chain = Array.new(30_000) { graph.add_empty }
    chain.each_cons(2) { |later, earlier| graph.add_edge(earlier, later) }
    graph.add_memset(x, 6, after: chain.first)
    expect { graph.add_edge(chain.first, chain.last) }.to raise_error(ArgumentError, /cycle/)
    expect([graph.topological_order.first, result(graph.clone)]).to eq([chain.last, 6])
  end
end
