# frozen_string_literal: true

RSpec.describe CudaGraph::GraphExecutable do
  let(:x) { ints(0) }
  let(:graph) { capture { |stream| add(stream, x, 1) } }
  let(:executable) { described_class.new(graph) }

  it "replays saxpy" do
    y = floats(0, 0, 0)
    capture { |s| s.launch(kernel(:saxpy), 3, 2.0, floats(1, 2, 3), y, threads: 3) }.instantiate.launch(times: 10)
    expect(y.to_a).to eq([20.0, 40.0, 60.0])
  end

  it "counts its launches, however many, and returns itself" do
    expect(executable.launch.launch(times: 0).run(times: 2500)).to be(executable)
    expect(executable).to have_attributes(launch_count: 2501, node_count: 1, source_graph: be(graph),
                                          handle: be_positive)
    expect(x[0]).to eq(2501)
  end

  it "makes a read wait for the last of many replays in a row, whatever was queued among them" do
    busy = CudaGraph::Buffer.new(1, dtype: :uint32)
    turns = CudaGraph.backend == :cuda ? 20_000 : 500
    slow = capture { |stream| stream.launch(kernel(:churn), busy, turns, threads: 1) && add(stream, x, 1) }.instantiate
    between = [-> {}, -> { add(CudaGraph::Stream.default, ints(0), 1) }, -> { capture { nil }.instantiate.launch }]
    counts = between.product([3, 150]).map do |other, count|
      2.times { count.times { slow.launch } && other.call }
      x[0].tap { x.write([0]) }
    end
    expect([counts, slow.launch_count]).to eq([[6, 300] * 3, 918])
  end

  it "only queues" do
    stream = CudaGraph::Stream.new
    holding(stream) { expect(executable.launch(stream:) && stream).not_to be_completed }
    expect(executable.synchronize && stream).to be_completed
  end

  it "uploads without running" do
    expect([executable.upload.upload(stream: CudaGraph::Stream.new).launch_count, x[0]]).to eq([0, 0])
    expect(executable.run && x[0]).to eq(1)
  end

  it "takes each of the flags" do
    [1, 2, 4, 8, 11].each { |flags| graph.instantiate(flags:).run }
    expect(x[0]).to eq(5)
  end

  it "refuses flags that the driver would" do
    [16, 5, -1].each { |flags| expect { graph.instantiate(flags:) }.to raise_error(ArgumentError, /flags/) }
    expect { capture { |s| s.host { nil } }.instantiate(flags: 4) }.to raise_error(ArgumentError, /device launch/)
  end

  it "refuses a bad count or stream, and launches nothing" do
    expect { executable.launch(times: -1) }.to raise_error(ArgumentError, /times:/)
    expect { executable.launch(times: 1.5) }.to raise_error(TypeError, /times:/)
    expect { executable.launch(stream: 0) }.to raise_error(TypeError, /Stream/)
    expect(executable.launch_count).to eq(0)
  end

  it "never overlaps its launches, on any streams" do
    ordered = capture { |stream| append(stream, x, CudaGraph.param(:digit, 0)) }.instantiate
    first, second = Array.new(2) { CudaGraph::Stream.new(non_blocking: true) }
    first.host { sleep 0.03 }
    [first, second, first].each_with_index { |stream, index| ordered.launch(stream:, params: { digit: index + 1 }) }
    expect(x[0]).to eq(123)
  end

  it "can be launched from many threads at once" do
    executable
    Array.new(8) do
      Thread.new do
        CudaGraph::Stream.new.then do |stream|
          50.times do
            executable.launch(stream:)
          end
        end
      end
    end.each(&:join)
    expect([x[0], executable.launch_count]).to eq([400, 400])
  end

  it "allocates no Ruby object to replay", :unwrapped do
    replaying = executable
    allocations = Array.new(2) do
      before = GC.stat(:total_allocated_objects)
      100.times { replaying.launch }
      GC.stat(:total_allocated_objects) - before
    end
    expect(allocations.last).to eq(0)
  end

  describe "#profile" do
    it "really runs the graph, and times each node" do
      graph = capture do |stream|
        add(stream, x, 1, label: :quick)
        stream.host(label: :slow) { sleep 0.02 }
      end
      executable = graph.instantiate
      profile = executable.profile(runs: 2)
      expect([x[0], executable.launch_count, profile.runs]).to eq([2, 2, 2])
      expect(profile.nodes).to match([have_attributes(node: graph[:quick], threads: 1, duration_ms: be_positive),
                                      have_attributes(node: graph[:slow], threads: 0, duration_ms: be >= 19)])
      expect(profile.total_ms).to eq(2 * profile.average_ms).and be >= 2 * profile.nodes.sum(&:duration_ms)
      expect(profile.to_s).to match(/^0 kernel add :quick +\d+\.\d+ +1 /)
    end

    it "reaches into bodies and children, adding up a loop's turns" do
      turns = ints(3)
      child = capture { |stream| stream.launch(kernel(:churn), CudaGraph::Buffer.new(4), 1000, threads: 1) }
      graph = capture do |s|
        s.while_loop(turns) do |body|
          body.embed(child) && add(body, turns, -1)
        end && s.if_then(turns) do |b|
                 b.memset(x)
               end
      end
      loop, embedded, churn, step, _, skipped = graph.instantiate.profile.nodes
      expect([embedded, churn, step].map(&:node)).to eq([graph[0].body[0], child[0], graph[0].body[1]])
      expect(loop.duration_ms).to be >= embedded.duration_ms + step.duration_ms
      expect([embedded.duration_ms >= churn.duration_ms, churn.duration_ms.positive?,
              skipped.duration_ms]).to eq([true, true, 0])
    end

    it "still describes the nodes of a graph that has been destroyed" do
      executable
      graph.destroy!
      expect(executable.profile.nodes[0].node).to have_attributes(id: 0, type: :kernel)
    end
  end
end
