# frozen_string_literal: true

RSpec.describe CudaGraph::GraphCapture do
  let(:stream) { CudaGraph::Stream.new }
  let(:x) { ints(0) }

  it "captures, launches and waits in one call" do
    executable = described_class.capture_and_launch(stream:, repeat: 4) { |captured| add(captured, x, 2) }
    expect([executable.launch_count, stream.completed?, x[0]]).to eq([4, true, 8])
  end
end
