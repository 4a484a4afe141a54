# frozen_string_literal: true

RSpec.describe "Capturing" do
  let(:stream) { CudaGraph::Stream.new }
  let(:x) { ints(0) }
  let(:mistake) { Class.new(StandardError).new("mine") }

  it "runs the block once and executes nothing" do
    calls = 0
    graph = capture(name: "step") { |captured| add(captured, x, calls += 1) }
    expect([calls, x[0], graph.captured?, graph.name]).to eq([1, 0, true, "step"])
    graph.instantiate.run(times: 3)
    expect([calls, x[0]]).to eq([1, 3])
  end

  it "records a chain and returns each node" do
    nodes = nil
    graph = capture { |s| nodes = [s.memset(x, 1), append(s, x, 2), s.memcpy(from: x, to: pinned_ints(0))] }
    expect(graph).to have_attributes(nodes:, node_count: 3, root_node_count: 1)
    expect([nodes.map(&:type), edge_ids(graph)]).to eq([%i[memset kernel memcpy], [[0, 1], [1, 2]]])
  end

  it "gives a graph that launches even if it is empty" do
    expect(replay { nil }).to have_attributes(node_count: 0, launch_count: 1)
  end

  it "snapshots host data, but reads a PinnedBuffer at each replay" do
    data = [1]
    input = pinned_ints(10)
    both = ints(0, 0)
    executable = CudaGraph::GraphCapture.capture do |s|
      s.memcpy(from: data, to: both.slice(0, 1))
      s.memcpy(from: input, to: both.slice(1, 1))
    end
    data[0] = 2
    GC.start
    expect([20, 30].map { |value| input.write([value]) && executable.launch && both.to_a }).to eq([[1, 20], [1, 30]])
  end

  it "is unharmed by GC.start, and by what that frees" do
    elsewhere { replay { |s| add(s, ints(0), 1) } && CudaGraph.compile("__global__ void k() {}") && nil }
    replay do |captured|
      append(captured, x, 1)
      GC.start
      ints(0).destroy!
      append(captured, x, 2)
    end
    expect(x[0]).to eq(12)
  end

  it "makes its stream the current one, for its own Fiber alone" do
    capture(stream:) do |captured|
      expect([captured, CudaGraph::Stream.current]).to all(be(stream).and(be_capturing))
      expect(elsewhere { CudaGraph::Stream.current }).to be_default
      expect do
        Fiber.new do
          kernel(:add).launch(x, 1, threads: 1)
        end.resume
      end.to raise_error(CudaGraph::CaptureError, /Fiber/)
    end
    expect([stream.capturing?, CudaGraph::Stream.current.default?]).to eq([false, true])
  end

  it "keeps captures in interleaved Fibers apart" do
    fibers = [1, 2].map do |digit|
      Fiber.new { capture { 2.times { kernel(:append).launch(x, digit, threads: 1) && Fiber.yield } } }
    end
    Array.new(3) { fibers.map(&:resume) }.last.each { |graph| graph.instantiate.launch }
    expect(x[0]).to eq(1122)
  end

  it "lets other threads really use the default stream while it is captured" do
    y = ints(0)
    graph = capture(stream: CudaGraph::Stream.default) do |captured|
      expect(elsewhere { kernel(:add).launch(y, 3, threads: 1).synchronize && y[0] }).to eq(3)
      add(captured, x, 1)
    end
    expect(graph.node_count).to eq(1)
  end

  it "can build another graph inside the block" do
    replay { |outer| outer.embed(capture { kernel(:append).launch(x, 1, threads: 1) }) && append(outer, x, 2) }
    expect(x[0]).to eq(12)
  end

  it "refuses an unknown mode, no block, and a stream that is already capturing" do
    expect { capture(mode: :local) { nil } }.to raise_error(ArgumentError, /:thread_local/)
    expect { capture }.to raise_error(ArgumentError, /block/)
    graph = capture(stream:) do
      expect { capture(stream:) { nil } }.to raise_error(CudaGraph::CaptureError, /already capturing/)
      stream.memset(x)
    end
    expect(graph.node_count).to eq(1)
  end

  %i[global thread_local relaxed].each do |mode|
    context "in #{mode} mode" do
      let!(:executable) { CudaGraph::GraphCapture.capture { |captured| add(captured, x, 1) } }

      it "compiles and allocates once, at once" do
        y = nil
        graph = capture(mode:) do |captured|
          y = ints(5)
          captured.launch(CudaGraph.compile("__global__ void twice(int* x) { *x *= 2; }")[:twice], y, threads: 1)
        end
        graph.instantiate.run(times: 2)
        expect([graph.node_count, y[0]]).to eq([1, 20])
      end

      it "lets other threads allocate, launch, read and wait" do
        capture(mode:) { expect(elsewhere { executable.run && (ints(1).write([2]).to_a + x.to_a) }).to eq([2, 1]) }
      end

      it "never waits for, or replays on, the captured stream" do
        capture(mode:) do |captured|
          [-> { captured.synchronize }, -> { captured.completed? }, -> { executable.launch }]
            .each { |action| expect(&action).to raise_error(CudaGraph::CaptureError) }
        end
      end

      {
        "reading a buffer" => -> { x.to_a }, "indexing a buffer" => -> { x[0] },
        "writing a buffer" => -> { x.write([1]) }, "waiting for a stream" => -> { stream.synchronize },
        "waiting for the device" => -> { CudaGraph::Device.current.synchronize },
        "waiting for an event" => -> { CudaGraph::Event.new.synchronize },
        "waiting for an executable" => -> { executable.synchronize },
        "launching an executable" => -> { executable.launch(stream:) },
        "queueing on another stream" => -> { stream.memset(x, 1) }
      }.each do |name, action|
        it "#{mode == :relaxed ? "allows" : "refuses"} #{name}" do
          outcome = mode == :relaxed ? be_truthy : be_a(CudaGraph::CaptureError)
          graph = capture(mode:) do |captured|
            result = instance_exec(&action)
          rescue CudaGraph::CaptureError => e
            result = e.message.include?("replay would not repeat") && e
          ensure
            expect(result).to outcome
            expect(result).not_to be_a(Exception) if mode == :relaxed
            captured.memset(x)
          end
          expect(graph.node_count).to eq(1)
        end
      end
    end
  end

  describe "leaving the block early" do
    it "surfaces the user's exception unchanged, and the stream captures again" do
      expect { capture(stream:) { |s| append(s, x, 9) && raise(mistake) } }.to raise_error(be(mistake))
      replay(stream:) { |captured| append(captured, x, 1) }
      expect(append(stream, x, 2) && x[0]).to eq(12)
    end

    exits = {
      "raise" => ->(run) { run.call(-> { raise IOError }) rescue IOError }, # rubocop:disable Style/RescueModifier
      "throw" => ->(run) { catch(:out) { run.call(-> { throw :out }) } },
      "Timeout" => lambda do |run|
        Timeout.timeout(0.02) { run.call(-> { sleep }) }
      rescue Timeout::Error
        nil
      end,
      "Thread#kill" => ->(run) { Thread.new { run.call(-> { Thread.current.kill }) }.join }
    }
    exits.each do |way, leave|
      it "by #{way}, from deep inside, leaves the stream usable and an extended graph as it was" do
        graph = capture { |captured| append(captured, x, 1) }
        graph.instantiate
        leave.call(lambda do |escape|
          graph.capture(stream:, after: graph[0]) do |s|
            s.scratch(4) { s.parallel(->(a) { a.memset(x) }, ->(b) { b.while_loop(x) { escape.call } }) }
          end
        end)
        expect(graph).to have_attributes(node_count: 1, edges: [], instantiated?: true)
        graph.capture(stream:, after: graph[0]) { |captured| append(captured, x, 2) }.instantiate.run(stream:)
        expect(x[0]).to eq(12)
      end
    end

    it "by break gives break's value" do
      expect(CudaGraph::Graph.capture(stream:) { |s| break :left if s.memset(x) }).to eq(:left)
      expect(stream).not_to be_capturing
    end
  end

  describe "without a block" do
    it "records from begin_capture to end_capture" do
      append(stream.begin_capture(mode: :thread_local), x, 1)
      expect { x.to_a }.to raise_error(CudaGraph::CaptureError)
      graph = stream.end_capture
      graph.instantiate.run(times: 2)
      expect([x[0], stream.captured_graph]).to match([11, be(graph)])
    end

    it "is aborted by destroying the stream" do
      stream.begin_capture.memset(x, 1)
      stream.destroy!
      expect([x[0], CudaGraph::Stream.current.default?]).to eq([0, true])
    end

    it "refuses to end what has not begun, or what a block will end" do
      expect { stream.end_capture }.to raise_error(CudaGraph::CaptureError, /not capturing/)
      capture { |s| expect { s.end_capture }.to raise_error(CudaGraph::CaptureError, /ends with its block/) }
    end

    it "gives a graph that outlives its stream" do
      append(stream.begin_capture, x, 7)
      graph = stream.end_capture
      stream.destroy!
      expect(graph.instantiate.run && x[0]).to eq(7)
    end
  end

  describe "Stream#captured_graph" do
    it "says when there has been no capture" do
      expect { stream.captured_graph }.to raise_error(CudaGraph::InvalidOperationError, /not finished a capture yet/)
    end

    it "says when the capture is under way" do
      capture { |s| expect { s.captured_graph }.to raise_error(CudaGraph::InvalidOperationError, /still capturing/) }
    end

    it "says when the stream was forked" do
      event = CudaGraph::Event.new
      capture { |s| s.record(event) && stream.wait(event) }
      expect { stream.captured_graph }.to raise_error(CudaGraph::InvalidOperationError, /forked/)
    end
  end
end
