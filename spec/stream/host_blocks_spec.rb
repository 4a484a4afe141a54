# frozen_string_literal: true

RSpec.describe "Host blocks" do
  let(:stream) { CudaGraph::Stream.new }
  let(:x) { ints(0) }
  let(:pinned) { pinned_ints(0) }

  it "run between the nodes around them on every replay, reading and writing PinnedBuffers" do
    seen = []
    graph = capture do |captured|
      append(captured, x, 1)
      captured.memcpy(from: x, to: pinned)
      captured.host { pinned.write([(seen << pinned[0]).last * 2]) }
      captured.memcpy(from: pinned, to: x)
    end
    expect(seen).to be_empty
    graph.instantiate.run(times: 3)
    expect([seen, x[0]]).to eq([[1, 21, 421], 842])
  end

  it "are waited for by a read of any PinnedBuffer" do
    graph = CudaGraph::Graph.new
    graph.add_host { sleep(0.02) && pinned.write([5]) }
    pinned
    graph.instantiate.launch
    expect(pinned[0]).to eq(5)
  end

  it "run one at a time" do
    inside = []
    branch = ->(s) { s.host { (inside << :in) && sleep(0.005) && (inside << :out) } }
    replay { |captured| captured.parallel(branch, branch, branch) }
    expect(inside).to eq(%i[in out] * 3)
  end

  it "raise from any call that needs the device" do
    executable = capture { nil }.instantiate
    buffer = x
    [-> { buffer.to_a }, -> { ints(1) }, -> { stream.memset(buffer) }, -> { stream.synchronize }, lambda {
                                                                                                    executable.launch
                                                                                                  },
     -> { CudaGraph.compile("") }].each do |action|
      expect { stream.host(&action).synchronize }.to raise_error(CudaGraph::InvalidOperationError, /host block cannot/)
    end
  end

  it "surface an exception at the next wait, once, with its own class and backtrace" do
    mistake = Class.new(Exception) # rubocop:disable Lint/InheritException
    line = __LINE__ + 1
    executable = CudaGraph::GraphCapture.capture { |s| s.host { raise mistake, "mine" } && add(s, x, 1) }
    executable.launch(times: 3)
    expect { x.to_a }.to raise_error(mistake, "mine") { |error|
                           expect(error.backtrace[0]).to include("#{__FILE__}:#{line}")
                         }
    expect(executable.synchronize && x[0]).to eq(3)
  end

  it "keep an exception from threads that have nothing to do with it" do
    failed = Queue.new
    stream.host { raise IOError }.host { failed << true }
    failed.pop
    expect(elsewhere { ints(4).to_a }).to eq([4])
    expect { stream.synchronize }.to raise_error(IOError)
  end

  it "survive collection and compaction while only the queue, a clone or a parent holds them" do
    calls = []
    make = -> { capture { |captured| captured.host { calls << :ran } } }
    kept = elsewhere { [make.call.clone, capture { |captured| captured.embed(make.call) }] }
    holding(stream) do
      elsewhere { make.call.instantiate.launch(stream:) && stream.host { calls << :ran } && nil }
      GC.start
      GC.compact
    end
    kept.each { |graph| graph.instantiate.run(stream:) }
    expect(calls).to eq([:ran] * 4)
  end

  it "do not keep their own executable from being collected" do
    marker = Class.new
    elsewhere do
      50.times do
        held = marker.new
        executable = replay { |captured| captured.host { [executable, held] } }
      end
    end
    free_memory
    expect(ObjectSpace.each_object(marker).count).to be < 10
  end

  it "can be queued by the thousand while another thread allocates and collects" do
    count = 0
    executable = CudaGraph::GraphCapture.capture { |captured| captured.host { count += 1 } }
    busy = Thread.new { 20.times { ints(1).destroy! || GC.start } }
    5000.times { executable.launch }
    expect(busy.join && executable.synchronize && count).to eq(5000)
  end

  it "let Timeout end a wait for them" do
    holding(stream) { expect { Timeout.timeout(0.05) { stream.synchronize } }.to raise_error(Timeout::Error) }
    expect(stream.synchronize).to be_completed
  end

  it "need a block" do
    expect { stream.host }.to raise_error(ArgumentError, /block/)
  end

  describe "that are replaced" do
    let(:ran) { [] }
    let(:graph) { CudaGraph::Graph.new.tap { |fresh| fresh.add_host(label: :note) { ran << :old } } }

    it "run from the next instantiation after Node#update" do
      earlier = graph.instantiate
      elsewhere { graph[:note].update(label: :note) { ran << :new } }
      GC.start
      [earlier, graph.instantiate].each(&:run)
      expect(ran).to eq(%i[old new])
    end

    it "run from the next launch after update_node, and leave queued launches alone" do
      executable = graph.instantiate
      holding(at_most: 1) do
        executable.launch
        elsewhere { executable.update_node(:note) { ran << :new } }
        graph.destroy! || GC.start
      end
      executable.run
      expect(ran).to eq(%i[old new])
    end

    it "are refused for any other node, which stays as it was" do
      x = ints(0)
      node = graph.add_memset(x, 1)
      executable = graph.instantiate
      expect { node.update(value: 2) { nil } }.to raise_error(ArgumentError, /only a node of type :host/)
      expect { executable.update_node(node, value: 2) { nil } }.to raise_error(ArgumentError, /is a :memset/)
      expect([node.value, executable.run && x[0]]).to eq([1, 1])
    end
  end
end
