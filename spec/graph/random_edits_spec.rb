# frozen_string_literal: true

# The model is a Hash from each node to the Array of its dependents, both in the order in which they were added.
RSpec.describe "Random edits to a graph" do
  def reaches?(model, from, to)
    seen = [from]
    seen.each { |node| seen.concat(model[node] - seen) }.include?(to)
  end

  def add_node(graph, model, random)
    after = model.keys.sample(random.rand(3), random:) | model.keys.first(random.rand(2))
    node = graph.add_empty(after:, label: :shared)
    after.each { |earlier| model[earlier] << node }
    model[node] = []
  end

  def remove_node(graph, model, random)
    node = model.keys.drop(1).sample(random:) or return
    graph.remove(node)
    model.delete(node)
    model.each_value { |dependents| dependents.delete(node) }
  end

  def toggle_edge(graph, model, random)
    from, to = Array.new(2) { model.keys.sample(random:) }
    if model[from].include?(to)
      expect { graph.add_edge(from, to) }.to raise_error(ArgumentError, /already there/)
      graph.remove_edge(from, model[from].delete(to))
    elsif reaches?(model, to, from)
      expect { graph.add_edge(from, to) }.to raise_error(ArgumentError, /close a cycle/)
    else
      graph.add_edge(from, to) && (model[from] << to)
    end
  end

  def expect_same(graph, model)
    edges = model.flat_map { |from, dependents| [from].product(dependents) }
    expect([graph.nodes, graph.edges, graph.instantiate.node_count]).to eq([model.keys, edges, model.size])
    expect(model.keys.flat_map { |to| to.dependencies.product([to]) }.tally).to eq(edges.tally)
  end

  def expect_in_order(graph)
    place = graph.topological_order.each_with_index.to_h
    expect(graph.edges.reject { |from, to| place[from] < place[to] }).to be_empty
  end

  4.times do |seed|
    it "leave the nodes and edges of a plain Ruby model, and refuse just the cycles (seed #{seed})" do
      random = Random.new(seed)
      graph = CudaGraph::Graph.new
      model = { graph.add_empty(label: :shared) => [] }
      [[:add_node, 90], [:remove_node, 70], [:add_node, 30], [:remove_node, 50]].each do |edit, times|
        times.times do
          send(edit, graph, model, random)
          3.times { toggle_edge(graph, model, random) }
        end
        expect_same(graph, model)
        expect_in_order(graph)
      end
      expect([graph[:shared], graph.add_empty.id]).to eq([model.keys.first, 121])
    end
  end
end
