# frozen_string_literal: true

# At these sizes, work that grew with the square would take many minutes.
RSpec.describe "A large graph" do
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

  it "hands one Condition from node to node" do
    expect(value_from(<<~RUBY)).to eq(100_000)
      #{chain}
      graph, condition = Graph.new, Condition.new
      chain.call(graph, 100_000)
      100_000.times { graph.remove(graph.add_if(condition)) }
      graph.node_count
    RUBY
  end
end
