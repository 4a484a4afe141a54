# frozen_string_literal: true

RSpec.describe CudaGraph::Event do
  let(:event) { described_class.new }
  let(:stream) { CudaGraph::Stream.new }
  let(:x) { ints(0) }

  it "counts as completed until it is recorded, and then when its stream gets there" do
    expect(event.synchronize).to be_completed
    holding(stream) { expect(stream.record(event) && event).not_to be_completed }
    expect(event.synchronize).to be_completed
  end

  it "orders one stream after another" do
    other = CudaGraph::Stream.new(non_blocking: true)
    append(stream.host { sleep 0.02 }, x, 1).record(event)
    append(other.wait(event), x, 2)
    expect(x[0]).to eq(12)
  end

  it "gives the milliseconds between two records" do
    stop = described_class.new(blocking: true)
    stream.record(event).host { sleep 0.03 }.record(stop)
    expect(described_class.elapsed_time(event, stop)).to be >= 25
  end

  it "says why it holds no time" do
    untimed = described_class.new(disable_timing: true)
    stream.record(untimed)
    expect do
      described_class.elapsed_time(untimed, event)
    end.to raise_error(CudaGraph::InvalidOperationError, /disable_timing/)
    expect do
      described_class.elapsed_time(event, event)
    end.to raise_error(CudaGraph::InvalidOperationError, /not been recorded/)
  end

  it "cannot be waited for after being only an edge in a capture" do
    capture { |captured| captured.record(event) }
    expect { event.synchronize }.to raise_error(CudaGraph::CaptureError, /external: true/)
    expect { stream.wait(event) }.to raise_error(CudaGraph::CaptureError, /capture that has ended/)
    expect(stream.record(event) && event.synchronize).to be_completed
  end

  context "when external" do
    it "is recorded by each replay, so it can time part of a graph" do
      stop = described_class.new
      graph = capture do |captured|
        captured.record(event, external: true)
        captured.host { sleep 0.03 }
        captured.record(stop, external: true)
      end
      graph.instantiate.launch
      expect(graph.nodes.map(&:type)).to eq(%i[event_record host event_record])
      expect(described_class.elapsed_time(event, stop)).to be >= 25
    end

    it "holds each replay until its latest record" do
      executable = CudaGraph::GraphCapture.capture do |captured|
        captured.wait(event, external: true)
        append(captured, x, 2)
      end
      2.times do
        append(stream.host { sleep 0.02 }, x, 1).record(event)
        executable.run
      end
      expect(x[0]).to eq(1212)
    end

    it "orders two explicit graphs on different streams" do
      first, second = Array.new(2) { CudaGraph::Graph.new }
      first.add_event_record(event, after: add_append(first, x, 1, after: first.add_host { sleep 0.02 }))
      add_append(second, x, 2, after: second.add_event_wait(event))
      executables = [first, second].map(&:instantiate)
      executables.each { |executable| executable.launch(stream: CudaGraph::Stream.new) }
      expect([x[0], second[0].type, second[0].event]).to eq([12, :event_wait, event])
    end
  end
end
