# frozen_string_literal: true

RSpec.describe "Lifetimes" do
  let(:x) { ints(0) }
  let(:large) { 64 << 20 }

  {
    "Buffer" => [-> { ints(1) }, :to_a], "Stream" => [-> { CudaGraph::Stream.new }, :synchronize],
    "Event" => [-> { CudaGraph::Event.new }, :synchronize], "Graph" => [-> { CudaGraph::Graph.new }, :instantiate],
    "GraphExecutable" => [-> { capture { nil }.instantiate }, :launch],
    "Program" => [-> { CudaGraph.compile("") }, :ptx], "Kernel" => [-> { kernel(:add) }, :parameters]
  }.each do |name, (make, call)|
    it "lets a #{name} be destroyed twice, and says so when it is used" do
      object = instance_exec(&make)
      expect { 2.times { object.destroy! } }.to change(object, :destroyed?).from(false).to(true)
      expect { object.public_send(call) }.to raise_error(CudaGraph::InvalidOperationError, "#{name} already destroyed")
      expect([object.inspect, (object.handle if object.respond_to?(:handle))]).to match([/destroyed/, nil])
    end

    it "raises for a #{name} that was only allocated, or is marshalled" do
      object = instance_exec(&make)
      expect { object.class.allocate.destroyed? }.to raise_error(TypeError, /never initialized/)
      expect { Marshal.dump(object) }.to raise_error(TypeError)
    end
  end

  it "keeps plain attributes readable after destroy!" do
    graph = capture { nil }.tap { |captured| captured.device_id = 2 }
    executable = graph.instantiate.launch(times: 3)
    [graph, executable].each(&:destroy!)
    expect([graph.captured, graph.device_id, executable.launch_count]).to eq([true, 2, 3])
  end

  it "refuses a destroyed buffer as an argument" do
    x.destroy!
    expect { add(CudaGraph::Stream.default, x, 1) }.to raise_error(CudaGraph::InvalidOperationError, /Buffer already/)
  end

  it "replays after every reference to its buffers and program is destroyed and collected" do
    out = pinned_ints(0, 0)
    graph = elsewhere do
      program = CudaGraph.compile("__global__ void grow(int* x, const int* by) { x[threadIdx.x] += *by; }")
      parts = [program[:grow], ints(1, 2), ints(10)]
      captured = capture { |s| s.launch(*parts, threads: 2) && s.memcpy(from: parts[1], to: out) }
      [program, *parts].each(&:destroy!)
      captured
    end
    executable = graph.instantiate
    graph.destroy!
    free_memory
    squatters = Array.new(50) { ints(-1, -1) }
    executable.run(times: 3)
    expect([out.to_a, squatters.flat_map(&:to_a).uniq]).to eq([[31, 32], [-1]])
  end

  it "finishes queued work whose executable, stream and buffers are all destroyed" do
    stream = CudaGraph::Stream.new
    holding(stream) do
      source = ints(4)
      executable = capture { |captured| captured.launch(kernel(:add_from), x, source, threads: 1) }.instantiate
      executable.launch(stream:, times: 2)
      stream.launch(kernel(:add_from), x, source, threads: 1)
      [source, executable.source_graph, executable, stream].each(&:destroy!)
      GC.start
    end
    expect(x[0]).to eq(12)
  end

  it "does not wait for a busy device to destroy an executable with a conditional" do
    executable = replay { |stream| stream.if_then(ints(1)) { |body| add(body, x, 1) } }
    gate = Queue.new
    CudaGraph::Stream.new.host { gate.pop }
    destroying = Thread.new { executable.destroy! }
    expect([destroying.join(5), x[0]]).to eq([destroying, 1])
  ensure
    gate&.close
  end

  it "frees memory when its last holder goes, and not before", :alone do
    before = free_memory
    buffer = CudaGraph::Buffer.new(large)
    graph = capture { |stream| stream.memset(buffer, 1) }
    used = [buffer, graph, graph.instantiate.run].map do |holder|
      holder.destroy! || ((before - free_memory) / large.to_f).round
    end
    expect(used).to eq([1, 1, 0])
  end

  it "frees what a captured graph held as soon as it is destroyed, without the collector", :alone do
    before = free_memory
    GC.disable
    buffer = CudaGraph::Buffer.new(large)
    [buffer, capture { |stream| stream.memset(buffer, 1) }].each(&:destroy!)
    expect(before - CudaGraph::Device.current.synchronize.free_memory).to be < large / 2
  ensure
    GC.enable
  end

  it "collects dropped buffers rather than run out" do
    # A new thread inherits an old one's stack, where stale words can keep two or three of these alive.
    eighth = CudaGraph::Device.current.total_memory / 8
    expect(Array.new(32) { elsewhere { CudaGraph::Buffer.new(eighth).length } }).to eq([eighth] * 32)
  ensure
    free_memory
  end
end
