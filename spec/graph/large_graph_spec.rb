# frozen_string_literal: true

# At these sizes, work that grew with the square would take many minutes.
RSpec.describe "A large graph", :subprocess do
  let(:chain) do
    "chain = ->(graph, length, last = nil) { Array.new(length) { last = graph.add_empty(after: last) } }"
  end

  it "takes edges against the order of its nodes, in any order, and still refuses a cycle" do
    expect(value_from(<<~RUBY)).to eq([[true, true]] * 3)
      #{chain}
      rungs = (0...50_000).to_a
      [rungs, rungs.reverse, rungs.shuffle(random: Random.new(1))].map do |order|
        graph = Graph.new
        left, right = Array.new(2) { chain.call(graph, rungs.length) }
        order.each { |rung| graph.add_edge(right[rung], left[rung]) }
        cycle = (graph.add_edge(left.first, right.last) && graph.add_edge(left.last, right.first) rescue $!)
        [graph.topological_order.first == right.first, cycle.message.end_with?("close a cycle")]
      end
    RUBY
  end

  it "gives up the branches of a fan, which share a label, one by one" do
    expect(value_from(<<~RUBY)).to eq([3, 1, true])
      graph = Graph.new
      root = graph.add_empty
      last, *branches = Array.new(400_000) { graph.add_empty(after: root, label: :branch) }.rotate(-1)
      join = graph.add_empty(after: [*branches, last])
      [*branches, last].each { |branch| graph.remove_edge(branch, join) }
      branches.each { |branch| graph.remove(branch) }
      [graph.node_count, graph.edges.length, graph[:branch] == last]
    RUBY
  end

  it "takes many small captures that fork, each after the one before" do
    expect(value_from(<<~RUBY)).to eq(150_001)
      x, graph, stream = ints(0), Graph.new, Stream.new
      last = graph.add_empty
      50_000.times do
        graph.capture(after: last, stream:) do
          stream.parallel(->(branch) { branch.memset(x) }, ->(branch) { branch.memset(x) })
          last = stream.memset(x)
        end
      end
      graph.node_count
    RUBY
  end

  it "has 50,000 scratch buffers live at once, and moves each use to another of them" do
    expect(value_from(<<~RUBY)).to eq([[1], [2]])
      graph, last, result = Graph.new, nil, ints(0)
      buffers = Array.new(50_000) { (last = graph.add_alloc(1, dtype: :int32, after: last)).buffer }
      fills = buffers.map { |buffer| last = graph.add_memset(buffer, 1, after: last) }
      last = graph.add_memcpy(from: buffers.first, to: result, after: last)
      buffers.reverse_each { |buffer| last = graph.add_free(buffer, after: last) }
      executable = graph.instantiate
      before = executable.run && result.to_a
      fills.zip(buffers.rotate) { |fill, buffer| executable.update_node(fill, buffer:, value: 2) }
      [before, executable.run && result.to_a]
    RUBY
  end

  it "runs 25,000 stages of four branches, each of which writes what a far earlier one wrote", :alone do
    expect(value_from(<<~RUBY)).to eq(2 => 50_000)
      graph, last, cells = Graph.new, nil, Buffer.new(50_000, dtype: :int32)
      [1, 2].product((0...cells.length).each_slice(4).to_a) do |value, stage|
        last = graph.add_empty(after: stage.map { |cell| graph.add_memset(cells.slice(cell, 1), value, after: last) })
      end
      graph.instantiate.run && cells.to_a.tally
    RUBY
  end

  it "gives the reason for each of its optimized edges" do
    expect(value_from(<<~RUBY)).to eq([29_999, true])
      x = ints(0)
      graph = Graph.capture { |stream| 30_000.times { stream.memset(x) } }
      optimized = graph.instantiate(optimize: true).optimized_graph
      [optimized.edges.length, optimized.reasons.all? { optimized.reason(_1.from, _1.to).equal?(_1) }]
    RUBY
  end

  it "is matched by labels that thousands of nodes share" do
    graph = CudaGraph::Graph.new
    fan = Array.new(5000) { graph.add_empty(label: :early) }
    join = graph.add_empty(after: fan)
    5000.times { graph.add_empty(after: join, label: :late) }
    expect(graph).to run_node(:early).before(:late)
    expect(graph.remove_edge(fan.last, join)).not_to run_node(:early).before(:late)
  end

  it "hands one Condition from body to body, and lets it drive only one node at a time" do
    expect(value_from(<<~RUBY)).to match(/already drives node 0/)
      #{chain}
      graph, condition, x = Graph.new, Condition.new, ints(0)
      chain.call(graph, 100_000)
      use = -> { graph.add_if(x).tap { _1.body.add_if(condition) } }
      50_000.times { graph.remove(use.call) }
      use.call.update(condition: ints(1))
      refusal { graph.add_if(condition) }.message
    RUBY
  end
end
