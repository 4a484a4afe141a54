# frozen_string_literal: true

# The model is the table of all pairs: for each node, the nodes that it comes after.
RSpec.describe "Order in a random graph" do
  def random_dependencies(random, count)
    Array.new(count) { |node| ([node - 12, 0].max...node).to_a.sample(random.rand(1..3), random:) }
  end

  def ancestors(dag) = dag.each_with_object([]) { |direct, all| all << (direct | direct.flat_map { all[_1] }) }

  # The block adds a node, given its index and its dependencies.
  def build(dag) = dag.each_with_object([]) { |direct, nodes| nodes << yield(nodes.length, nodes.values_at(*direct)) }

  it "is what run_node finds between nodes that share labels" do
    verdicts = Array.new(200) do |seed|
      random = Random.new(seed)
      dag = random_dependencies(random, 30)
      early, late = (0...30).to_a.sample(5, random:).sort.rotate(seed % 5 == 4 ? 1 : 0).each_slice(3).to_a
      graph = CudaGraph::Graph.new
      build(dag) { |node, after| graph.add_empty(after:, label: [early, late].index { _1.include?(node) }) }
      expected = ancestors(dag).values_at(*late).all? { |above| (early - above).empty? }
      expect([seed, run_node("0").before("1").matches?(graph)]).to eq([seed, expected])
      expected
    end
    expect(verdicts.tally).to match(true => be > 10, false => be > 10)
  end

  it "decides whether a use of scratch lies within its lifetime" do
    verdicts = Array.new(300) do |seed|
      random = Random.new(seed)
      dag = random_dependencies(random, 60)
      alloc, use, free = (0...60).to_a.sample(3, random:).sort
      graph = CudaGraph::Graph.new
      build(dag) do |node, after|
        next graph.add_alloc(4, after:, label: :scratch) if node == alloc
        next graph.add_memset(graph[:scratch].buffer, after:) if node == use

        node == free ? graph.add_free(:scratch, after:) : graph.add_empty(after:)
      end
      above = ancestors(dag)
      (above[use].include?(alloc) && above[free].include?(use)).tap do |valid|
        next graph.validate! if valid

        expect { graph.validate! }.to raise_error(CudaGraph::InvalidOperationError, /no edges order it/)
      end
    end
    expect(verdicts.tally).to match(true => be > 10, false => be > 10)
  end
end
