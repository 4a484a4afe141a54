# frozen_string_literal: true

RSpec.describe "Threads and Fibers", :subprocess do
  # Ruby 3.3 and later can run many threads on a few native ones. Earlier versions ignore the setting.
  settings = { "one native thread each" => {} }
  settings["RUBY_MN_THREADS=1"] = { "RUBY_MN_THREADS" => "1" } if RUBY_VERSION >= "3.3"

  # Ruby can switch threads when a method or a block returns. This does so at the first return, then at the second...
  it "let another thread destroy a capture's stream at any point, with a clear error or none" do
    expect(value_from(<<~RUBY)).to match([be > 300, [], {}])
      x, main, errors = ints(0), Thread.current, []
      work = lambda do |stream|
        event, side = Event.new, Stream.new
        stream.record(event).handle
        side.wait(event).memset(x) && stream.wait(event.tap { side.record(event) })
        stream.scratch(4) { stream.parallel(->(branch) { branch.if_then(x) { |body| body.memset(x) } }) }
      end
      points = (1..).find do |point|
        stream, destroyer = Stream.new, nil
        trace = TracePoint.new(:return, :b_return, :c_return) do
          next unless Thread.current.equal?(main) && (point -= 1).zero?

          (destroyer = Thread.new { stream.destroy! }).join(0.01)
        end
        begin
          trace.enable { Graph.capture(stream:, &work) }
        rescue StandardError => e
          errors << "\#{e.class}: \#{e.message} at \#{e.backtrace.first}"
        end
        !destroyer&.join
      end
      abort "no capture was cut short" if errors.empty?
      [points, errors.uniq.grep_v(/\\ACudaGraph::(Capture|InvalidOperation)Error/), CudaGraph.const_get(:Scope)::OPEN]
    RUBY
  end

  it "can each make the process's first object of a class, wherever Ruby switches between them" do
    expect(value_from(<<~RUBY, deadline: 20)).to eq([1] * 4)
      kernel(:add)
      TracePoint.new(:c_call) { Thread.pass }.enable
      Array.new(4) do
        Thread.new do
          x, = ints(0), Condition.new
          GraphCapture.capture { |stream| add(stream.record(Event.new), x, CudaGraph.param(:amount, 1)) }.run
          x[0]
        end
      end.map(&:value)
    RUBY
  end

  settings.each do |name, env|
    context "with #{name}" do
      it "let 8 threads capture, launch, update, read and destroy their own objects at once" do
        expect(value_from(<<~RUBY, env:)).to eq(Array.new(8) { |index| [[(index * 3) + 7, 3]] })
          kernel(:add)
          Array.new(8) do |index|
            Thread.new do
              Array.new(40) do |turn|
                x, stream, calls = ints(0), (turn.even? ? Stream.new : Stream.default), 0
                work = ->(s, amount) { s.host { calls += 1 } && Thread.pass.nil? && add(s, x, amount) }
                executable = GraphCapture.capture(stream: (stream if turn.even?)) { |s| work[s, index] }
                executable.launch(stream:, times: 2)
                executable.recapture { |s| work[s, CudaGraph.param(:amount, 0)] }
                executable.launch(stream:, params: { amount: index + 7 })
                [executable.source_graph, executable, stream].each(&:destroy!)
                [x[0], calls].tap { x.destroy! }
              end.uniq
            end
          end.map(&:value)
        RUBY
      end

      it "let 8 threads do all that to shared objects, with right results or a clear error" do
        report = value_from(%(require "#{Processes::SUPPORT}/sharing"; Sharing.new.run(8, 500)), env:)
        expect(report).to match(total: report[:launched], launched: be > 300, torn_reads: 0, errors: be_any)
        expect(report[:errors]).to all(match(/already destroyed|capture/))
      end

      it "do not deadlock on 5,000 launches with a host block, beside allocating, compiling and collecting" do
        expect(value_from(<<~RUBY, env:)).to match([5000, 5000, be_positive])
          x, calls, rounds = ints(0), 0, 0
          executable = GraphCapture.capture { |stream| add(stream, x, 1) && stream.host { calls += 1 } }
          other = Thread.new do
            until calls == 5000
              Array.new(20) { Buffer.new(1 << 20) && PinnedBuffer.new(64) }
              CudaGraph.compile("__global__ void k(int* x) { *x = \#{rounds += 1}; }")
              GC.start
            end
          end
          5000.times { executable.launch }
          [other.join && x[0], calls, rounds]
        RUBY
      end

      it "raise a host block's exception in the thread that queued it, and in no later thread" do
        expect(value_from(<<~RUBY, env:)).to eq([[[4]] * 20, "mine", "mine"])
          stream, ran = Stream.new, Queue.new
          failing = -> { stream.host { raise IOError, "mine" }.host { ran << true } && ran.pop }
          elsewhere(&failing)
          others = Array.new(20) { sleep(0.001) && elsewhere { ints(4).to_a } }
          [others, (stream.synchronize rescue $!.message), elsewhere { failing.call && ints(4).to_a rescue $!.message }]
        RUBY
      end

      it "keep apart the captures of interleaved Fibers on several threads, bodies and branches included" do
        expect(value_from(<<~RUBY, env:)).to all(eq([111, 222, 333])).and have_attributes(size: 4)
          append, one = kernel(:append), ints(1)
          Array.new(4) do
            Thread.new do
              buffers = Array.new(3) { ints(0) }
              fibers = buffers.map.with_index(1) do |x, digit|
                step = proc { Fiber.yield || Thread.pass || append.launch(x, digit, threads: 1) }
                Fiber.new { Graph.capture { |s| step.call && s.if_then(one, &step) && s.parallel(step) } }
              end
              Array.new(4) { fibers.map(&:resume) }.last.each { |graph| graph.instantiate.launch }
              buffers.map { |x| x[0] }
            end
          end.map(&:value)
        RUBY
      end
    end
  end
end
