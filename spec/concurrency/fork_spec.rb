# frozen_string_literal: true

RSpec.describe "Forking", :subprocess do
  let(:helpers) do
    <<~RUBY
      # The block's value, from a child that then exits in the ordinary way.
      def in_child
        reader, writer = IO.pipe
        child = fork { writer.write(Marshal.dump(yield)) }
        writer.close
        Marshal.load(reader.read).tap { abort "the child failed" unless Process.wait2(child).last.success? }
      end
    RUBY
  end

  it "works before first use, in each child and then in the parent" do
    expect(value_from(<<~RUBY)).to eq([[2], [3], [4]])
      #{helpers}
      CudaGraph.backend = CudaGraph.backend
      step = CudaGraph.param(:step, 1)
      cache = Cache.new { |stream, start| ints(start).tap { |x| stream.host { nil } && add(stream, x, step) } }
      use = ->(start) { cache.with(start) { |executable, x| executable.launch && x.to_a } }
      [in_child { use[1] }, in_child { use[2] }, use[3]]
    RUBY
  end

  it "after first use, raises ForkError with advice from all that needs the device" do
    errors = value_from(<<~RUBY)
      #{helpers}
      x, pinned, stream, event = ints(1), PinnedBuffer.new(1), Stream.new.synchronize, Event.new
      graph = Graph.capture { |captured| add(captured, x, CudaGraph.param(:step, 1)) }
      executable = graph.instantiate.run
      calls = [
        -> { Buffer.new(1) }, -> { x.to_a }, -> { x.write([1]) }, -> { x.address }, -> { pinned.to_a },
        -> { Stream.new }, -> { stream.synchronize }, -> { stream.completed? }, -> { stream.host { nil } },
        -> { add(stream, x, 1) }, -> { Stream.default.memset(x) }, -> { stream.handle }, -> { Event.new },
        -> { event.synchronize }, -> { event.completed? }, -> { Graph.capture { nil } }, -> { graph.instantiate },
        -> { graph.handle }, -> { executable.launch }, -> { executable.synchronize }, -> { executable.set(step: 2) },
        -> { executable.update(graph) }, -> { CudaGraph.compile("") }, -> { Device.count }
      ]
      in_child { calls.map { |call| refusal(&call).then { |error| "\#{error.class}: \#{error&.message}" } } }
    RUBY
    expect(errors).to all(match(/\ACudaGraph::ForkError: .*Puma.*parallel test runner/)).and have_attributes(size: 24)
  end

  it "leaves the parent whole when a child destroys, collects and exits, with work pending and a capture open" do
    expect(value_from(<<~RUBY)).to eq([[true] * 5, 11, 10])
      #{helpers}
      x, stream, calls, program = ints(0), Stream.new, 0, Prelude.program
      executable = GraphCapture.capture { |captured| captured.host { calls += 1 } && add(captured, x, 1) }
      gate = hold(stream)
      executable.launch(stream:, times: 10)
      destroyed = nil
      graph = Graph.capture do |captured|
        add(captured, x, 1)
        destroyed = in_child do
          [x, executable.source_graph, executable, stream, program].map do |object|
            object.destroy! || GC.start || object.destroyed?
          end
        end
      end
      gate.close
      graph.instantiate.launch(stream:)
      [destroyed, x[0], calls]
    RUBY
  end

  it "never hangs a child, whatever other threads were doing, and leaves system and spawn alone" do
    expect(value_from(<<~RUBY)).to eq([["CudaGraph::ForkError"], true, true])
      #{helpers}
      x, done = ints(0), false
      executable = GraphCapture.capture { |captured| captured.host { nil } && add(captured, x, 1) }
      busy = Array.new(2) { Thread.new { executable.run && ints(1).destroy! until done } }
      errors = Array.new(20) { in_child { GC.start || refusal { executable.run }.class.name } }
      ran = system("true")
      done = true
      busy.each(&:join)
      [errors.uniq, ran, x[0] == executable.launch_count]
    RUBY
  end
end
