# frozen_string_literal: true

RSpec.describe "Stream#use" do
  let(:stream) { CudaGraph::Stream.new }
  let(:other) { CudaGraph::Stream.new }
  let(:x) { ints(0) }

  def current = CudaGraph::Stream.current

  it "makes the stream current for the block, nests, and returns the block's value" do
    seen = stream.use { |given| [given, current, other.use { current }, current] }
    expect([*seen, current]).to eq([stream, stream, other, stream, CudaGraph::Stream.default])
  end

  it "takes the launches of kernels and executables that name no stream" do
    executable = capture { |captured| append(captured, x, 3) }.instantiate
    holding(stream) do
      append(stream, x, 1)
      stream.use { kernel(:append).launch(x, 2, threads: 1) && executable.launch }
      expect(CudaGraph::Stream.default.synchronize).to be_completed
    end
    expect(x[0]).to eq(123)
  end

  it "ends however the block is left" do
    expect { stream.use { raise IOError } }.to raise_error(IOError)
    catch(:out) { stream.use { throw :out } }
    expect(current).to be_default
  end

  it "holds for one Fiber only, and not for a trap handler" do
    seen = Queue.new
    previous = trap(:USR1) { seen << current }
    stream.use do
      seen << elsewhere { current } << Fiber.new { current }.resume
      Process.kill(:USR1, Process.pid)
      expect(Array.new(3) { seen.pop }).to all(be_default)
    end
  ensure
    trap(:USR1, previous)
  end

  it "gives way to a capture inside it" do
    graph = stream.use { capture { kernel(:append).launch(x, 4, threads: 1) }.tap { expect(current).to be(stream) } }
    expect([x[0], graph.instantiate.launch && x[0]]).to eq([0, 4])
  end

  it "records on a stream that is forked into a capture, and refuses any other there" do
    fork, join = Array.new(2) { CudaGraph::Event.new }
    graph = capture do |captured|
      expect { other.use { kernel(:append).launch(x, 9, threads: 1) } }.to raise_error(CudaGraph::CaptureError)
      captured.record(fork)
      stream.wait(fork).use { kernel(:append).launch(x, 1, threads: 1) && current.record(join) }
      append(current.wait(join), x, 2)
    end
    expect([edge_ids(graph), graph.instantiate.launch && x[0]]).to eq([[[0, 1]], 12])
  end

  it "needs a block" do
    expect { stream.use }.to raise_error(ArgumentError, "use needs a block")
  end
end
