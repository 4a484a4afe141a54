# frozen_string_literal: true

require_relative "optimizing_helpers"

RSpec.describe CudaGraph::OptimizedGraph do
  include OptimizingHelpers

  let(:fuse) { false }
  let(:executable) do
    buffer = cells
    optimized(name: "pipeline") do |stream|
      stream.memset(buffer, 1, label: :fill)
      stream.scratch(1, dtype: :uint8) { step(stream, buffer, label: :first) }
      step(stream, buffer, label: :second)
      stream.if_then(ints(1), label: :choice) { |body| 2.times { body.memset(cells) } }
    end
  end
  let(:graph) { executable.optimized_graph }

  it "has the source graph's nodes, without the joins that it does not need" do
    expect(graph.nodes).to eq(%i[fill first second choice].map { |label| executable.source_graph[label] })
    expect(graph.edges.map { |edge| edge.map(&:id) }).to eq([[0, 2], [2, 4], [4, 5]])
    expect(graph.dropped_edges.map { |edge| edge.map(&:id) }).to eq([[0, 1], [1, 2], [2, 3], [3, 4]])
  end

  it "finds nodes by themselves, by id and by label" do
    expect([graph.reason(0, :first), graph.reason("fill", graph.nodes[1])]).to all(be(graph.reasons.first))
    expect(graph.reason(:fill, :second)).to be_nil
    expect([graph.ordered?(:fill, :second), graph.ordered?(4, 0)]).to eq([true, false])
    expect { graph.reason(:fill, :missing) }.to raise_error(ArgumentError, /:missing must name one node/)
  end

  it "explains each edge in words" do
    skip "it needs compute capability 9.0" unless programmatic_card?
    unfused = "not fused: the executable was made with fuse: false"
    ordinary = "#{unfused}; not programmatic: only kernels can have a programmatic edge between them"
    expect(graph.to_s).to eq(<<~TEXT.chomp)
      nodes: 4, roots: 1, edges: 3, programmatic: 1, dropped: 4, kernels: 3
      0 -> 2: node 2 "first" writes a buffer of 4 uint32 that node 0 "fill" writes; #{ordinary}
      2 => 4: node 4 "second" writes a buffer of 4 uint32 that node 2 "first" writes; #{unfused}
      4 -> 5: node 5 "choice" is of type :if, which always keeps its order; #{ordinary}
      in node 5 (if): nodes: 2, roots: 1, edges: 1, programmatic: 0, dropped: 0, kernels: 0
        0 -> 1: they are independent, but another branch would cost more than it saves; #{ordinary}
    TEXT
  end

  it "draws the reasons on the arrows, even after the source graph is destroyed" do
    executable.source_graph.destroy!
    bold = programmatic_card?
    expect(graph.to_dot).to include("pipeline", "kernel step", 'n5_0_0 -> n5_0_1 [label="no gain"',
                                    %(n2 -> n4 [label="memory", fontname=Helvetica#{", penwidth=3" if bold}];))
    expect(graph.to_mermaid).to include(%(n2 #{bold ? "==>" : "-->"}|"memory"| n4), %(n4 -->|"fixed"| n5))
  end

  it "exists only for an optimized executable" do
    expect { executable.source_graph.instantiate.optimized_graph }
      .to raise_error(CudaGraph::InvalidOperationError, /use instantiate\(optimize: true\)/)
  end
end
