# frozen_string_literal: true

RSpec.describe "Code that runs in the middle of a capture", :subprocess do
  describe "another thread that destroys the stream" do
    {
      "the stream" => "add(stream, x, 1)",
      "the current stream" => "kernel(:add).launch(x, 1, threads: 1)",
      "another stream" => "add(other, x, 1)",
      "an executable" => "executable.launch"
    }.each do |place, work|
      it "makes later work on #{place} raise, and not run" do
        expect(value_from(<<~RUBY)).to eq([true, true, [0], [1]])
          x, stream, other = ints(0), Stream.new, Stream.new
          executable = GraphCapture.capture { |s| add(s, x, 1) }
          inner = nil
          outer = refusal do
            Graph.capture(stream:, mode: :relaxed) do
              elsewhere { stream.destroy! }
              inner = refusal { #{work} }
            end
          end
          [*[inner, outer].map { _1.is_a?(InvalidOperationError) }, x.to_a, add(other, x, 1) && x.to_a]
        RUBY
      end
    end

    it "refuses work until end_capture in a capture with no block" do
      expect(value_from(<<~RUBY)).to eq([true, true, [0], [1]])
        x, stream = ints(0), Stream.new
        launch = -> { kernel(:add).launch(x, 1, threads: 1) }
        stream.begin_capture
        elsewhere { stream.destroy! }
        errors = [refusal(&launch), refusal { stream.end_capture }]
        [*errors.map { _1.is_a?(InvalidOperationError) }, x.to_a, launch.call && x.to_a]
      RUBY
    end
  end

  {
    "a trap handler" => 'trap("USR1") { interrupt.call }; Process.kill("USR1", $$); sleep 0.01 until done',
    "a finalizer under GC.start" => "elsewhere { litter.call }; GC.start until done",
    "a finalizer of a collection that Ruby began" => "elsewhere { litter.call }; Array.new(9999) { +'' } until done"
  }.each do |interrupter, source|
    %w[Stream.new Stream.default].each do |stream|
      it "runs the launch of #{interrupter} at once, and leaves it out of a capture of #{stream}" do
        expect(value_from(<<~RUBY)).to eq([2, [0], [5]])
          x, y, done = ints(0), ints(0), false
          kernel(:add).launch(y, 0, threads: 1)
          interrupt = proc { done ||= kernel(:add).launch(y, 5, threads: 1) }
          litter = -> { 50.times { ObjectSpace.define_finalizer(Object.new, interrupt) } }
          graph = Graph.capture(stream: #{stream}) do |s|
            add(s, x, 1)
            #{source}
            add(s, x, 1)
          end
          [graph.node_count, x.to_a, y.to_a]
        RUBY
      end
    end
  end

  it "keeps another Fiber's launch out of a capture of the default stream" do
    expect(value_from(<<~RUBY)).to eq([1, [5]])
      x, y = ints(0), ints(0)
      graph = Graph.capture(stream: Stream.default) do |s|
        add(s, x, 1)
        Fiber.new { add(Stream.default, y, 5) }.resume
      end
      [graph.node_count, y.to_a]
    RUBY
  end

  # Ruby runs a trap handler when a method or a block returns, so this raises at each such place in turn.
  {
    "a plain capture" => "add(s, x, 1)",
    "branches" => "s.parallel(->(t) { add(t, x, 1) }, ->(t) { t.memset(y) })",
    "a body" => "s.if_then(y) { |t| add(t, x, 1) }"
  }.each do |shape, work|
    it "ends #{shape} wherever a trap handler raises in it" do
      places, stranded = value_from(<<~RUBY)
        x, y, stream, thread = ints(0), ints(0), Stream.new, Thread.current
        kernel(:add)
        stranded = []
        places = (1..).find do |place|
          left = place
          trace = TracePoint.new(:return, :b_return, :c_return) { raise Interrupt if (left -= 1).zero? }
          begin
            trace.enable(target_thread: thread) { Graph.capture(stream:) { |s| #{work} } }
          rescue Interrupt
            stranded << place if stream.capturing? || refusal { x.to_a && Graph.capture(stream:) { nil } }
          end
          left.positive?
        end
        [places, stranded]
      RUBY
      expect([places, stranded]).to match([be > 50, []])
    end
  end
end
