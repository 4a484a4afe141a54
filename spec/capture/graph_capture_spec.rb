# frozen_string_literal: true

RSpec.describe CudaGraph::GraphCapture do
  let(:stream) { CudaGraph::Stream.new }
  let(:x) { ints(0) }

  it "captures, launches and waits in one call" do
    executable = described_class.capture_and_launch(stream:, repeat: 4) { |captured| add(captured, x, 2) }
    expect([executable.launch_count, stream.completed?, x[0]]).to eq([4, true, 8])
  end

  it "optimizes when it is asked to" do
    twice = proc { |captured| 2.times { add(captured, x, 2) } }
    executables = %i[capture capture_and_launch].map { described_class.public_send(_1, optimize: true, &twice) }
    expect([executables.map { _1.optimized_graph.fusions.length }, x[0]]).to eq([[1, 1], 4])
  end
end
