# frozen_string_literal: true

# Each node mixes two earlier nodes' results into a cell of its own, so a missing edge changes the answer.
RSpec.describe "Random graphs" do
  def random_dependencies(random)
    Array.new(random.rand(1..24)) { |node| (0...node).to_a.sample(random.rand(0..3), random:).sort }
  end

  # The cells that a node reads: those of two of its dependencies, or the constant last one.
  def inputs(dependencies) = [dependencies.first || -1, dependencies.last || -1]

  def model(dag, replays)
    cells = (0..dag.length).to_a
    replays.times do
      dag.each_with_index do |dependencies, node|
        a, b = cells.values_at(*inputs(dependencies))
        cells[node] = ((cells[node] * 31) + (a * 7) + (b ^ node)) % (2**32)
      end
    end
    cells
  end

  def arguments(cells, dag, node)
    [kernel(:mix), *[node, *inputs(dag[node])].map do |cell|
                     cells.slice(cell % cells.length, 1)
                   end, node]
  end

  def by_capture(cells, dag, _random)
    capture do |origin|
      start = CudaGraph::Event.new.tap { |event| origin.record(event) }
      done = dag.each_with_object([]) do |dependencies, events|
        stream = [start, *events.values_at(*dependencies)].reduce(CudaGraph::Stream.new, :wait)
        stream.launch(*arguments(cells, dag, events.length), threads: 1, label: events.length)
        events << CudaGraph::Event.new.tap { |event| stream.record(event) }
      end
      done.reduce(origin, :wait)
    end
  end

  # Nodes are added in a random order, so the order of ids cannot stand in for the edges.
  def explicitly(cells, dag, random)
    CudaGraph::Graph.new.tap do |graph|
      dag.each_index.to_a.shuffle(random:).each do |node|
        graph.add_kernel(*arguments(cells, dag, node), threads: 1, label: node)
      end
      edges = dag.each_with_index.flat_map { |dependencies, node| dependencies.product([node]) }
      edges.shuffle(random:).each { |from, to| graph.add_edge(from.to_s, to.to_s) }
    end
  end

  def ancestors(dag) = dag.each_with_object([]) { |direct, all| all << (direct | all.values_at(*direct).flatten).sort }

  def dependencies_in(graph)
    Array.new(graph.node_count) do |node|
      graph[node.to_s].dependencies.map do |it|
        it.label.to_i
      end
    end
  end

  def reloaded(graph, cells)
    Dir.mktmpdir { |folder| graph.save("#{folder}/dag", buffers: { cells: }) && CudaGraph::Graph.load("#{folder}/dag") }
  end

  %i[by_capture explicitly].each do |builder|
    it "agree with a plain Ruby model when built #{builder.to_s.tr("_", " ")}, and when saved and loaded" do
      40.times do |seed|
        random = Random.new(seed)
        dag = random_dependencies(random)
        cells = CudaGraph::Buffer.from((0..dag.length).to_a, dtype: :uint32)
        graph = send(builder, cells, dag, random)
        [graph, graph.clone, capture { |stream| stream.embed(graph) }].each { |copy| copy.instantiate.launch }
        expect([seed, cells.to_a, ancestors(dependencies_in(graph))]).to eq([seed, model(dag, 3), ancestors(dag)])
        loaded = reloaded(graph, cells).tap { |copy| copy.instantiate.launch }
        expect([seed, loaded.buffers[:cells].to_a, edge_ids(loaded)]).to eq([seed, model(dag, 4), edge_ids(graph)])
      end
    end
  end
end
