# frozen_string_literal: true

require_relative "optimizing_helpers"

RSpec.describe "Launch-order edges, in a graph of a few independent kernels" do
  include OptimizingHelpers

  before { skip "it needs compute capability 9.0" unless programmatic_card? }

  let(:buffers) { Array.new(3) { cells } }
  let(:executable) do
    optimized { |stream| buffers.each_with_index { |buffer, index| step(stream, buffer, index, label: index) } }
  end

  def firsts = buffers.map { |buffer| buffer[0] }

  def edges = executable.optimized_graph.edges.length

  it "leaves them no edge, and still finishes each replay before the next begins" do
    executable.run(times: 2)
    expect([edges, firsts]).to eq([0, [961, 993, 1025]])
  end

  it "does so for up to eight, however large" do
    large = ->(stream) { stream.launch(kernel(:saxpy), 0, 1, nil, nil, threads: 4 << 20) }
    graphs = [8, 9].map { |count| optimized { |stream| count.times { large[stream] } }.run.optimized_graph }
    expect(graphs.map(&:root_node_count)).to eq([8, 1])
  end

  it "is not finished until the first, which takes longest, is" do
    size = CudaGraph.backend == :cuda ? 64 << 20 : 1024
    long = CudaGraph::Buffer.new(size, dtype: :uint32)
    pair = optimized { |stream| stream.launch(own(:step), long, 5, threads: size) && step(stream, cells) }
    expect([pair.optimized_graph.edges, pair.run(times: 2) && long[size - 1]]).to eq([[], 160])
  end

  it "works under each of the flags" do
    graph = capture { |stream| buffers.each { |buffer| step(stream, buffer, 0) } }
    [1, 2, 4, 8].each { |flags| graph.instantiate(flags:, optimize: true).run }
    expect(firsts).to eq([31**4] * 3)
  end

  it "orders them again once two share a buffer" do
    expect { executable.launch.rebind(buffers[2] => buffers[0]).run }.to change { edges }.from(0).to(2)
    expect(firsts).to eq([(31**3) + 2, 993, 33])
  end

  it "changes an argument in place" do
    expect { executable.update_node("1", args: [buffers[1], 9]).run }.not_to change(executable, :handle)
    expect(firsts).to eq([31, 40, 33])
  end

  it "runs the others when one is disabled" do
    executable.disable("1").launch.enable("1").disable("0").run
    expect(firsts).to eq([31, 32, 1025])
  end
end
