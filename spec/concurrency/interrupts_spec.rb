# frozen_string_literal: true

RSpec.describe "A wait", :subprocess do
  # The waits never end by themselves, so a call that ignored its interrupt would meet the deadline. The delay is
  # the least of three tries, which is what the gem adds and not what a busy machine does.
  let(:harness) do
    <<~RUBY
      INTERRUPTS = {
        "Ctrl-C" => ->(_) { Process.kill(:INT, $$) },
        "Timeout" => ->(waiter) { waiter.raise(Timeout::Error) }
      }

      # Another Ruby thread sends the interrupt, so it also shows that the wait lets threads run.
      def delay(interrupt)
        sent = nil
        sender = Thread.new(Thread.current) { |waiter| sleep(0.03) && (sent = now) && interrupt.call(waiter) }
        yield
        abort "the wait ended by itself"
      rescue Interrupt, Timeout::Error
        (now - sent).tap { sender.join }
      end

      def delays(waits)
        waits.flat_map do |name, wait|
          INTERRUPTS.map do |kind, interrupt|
            tries = (1..3).lazy.map { delay(interrupt, &wait) }
            ["\#{kind} in \#{name}", tries.find { |seconds| seconds < 0.1 } ? :prompt : :late]
          end
        end.to_h
      end

      x, zero, pinned, stream = ints(0), ints(0), PinnedBuffer.new(1), Stream.new
      plain = GraphCapture.capture { |s| add(s, x, 1) }.run(stream:)
    RUBY
  end

  def expect_prompt(count, source)
    delays, result = value_from("#{harness}#{source}")
    expect(delays.select { |_, verdict| verdict == :late }).to eq({})
    expect([delays.size, result]).to eq([count * 2, true])
  end

  it "for queued work is ended within 100 ms, and can be taken up again" do
    expect_prompt(10, <<~RUBY)
      start, stop = Event.new, Event.new
      gate = hold(stream.record(start))
      plain.launch(stream:)
      stream.record(stop)
      found = delays(
        stream: -> { stream.synchronize }, executable: -> { plain.synchronize }, event: -> { stop.synchronize },
        device: -> { Device.current.synchronize }, elapsed_time: -> { Event.elapsed_time(start, stop) },
        read: -> { x.to_a }, write: -> { x.write([0]) }, pinned: -> { pinned.to_binary }, run: -> { plain.run },
        profile: -> { plain.profile }
      )
      gate.close
      [found, x[0] == plain.launch_count]
    RUBY
  end

  {
    "plain replays" => "add(s, x, 1)",
    "replays with a host block" => "add(s, x, 1); s.host { nil }",
    "replays with a conditional" => "add(s, x, 1); s.if_then(zero) { |body| add(body, x, 1) }"
  }.each do |kind, work|
    it "for room among #{kind} is ended within 100 ms, and each launch that was counted runs" do
      expect_prompt(1, <<~RUBY)
        executable = GraphCapture.capture { |s| #{work} }.run(stream:)
        gate = hold(stream)
        found = delays(launch: -> { executable.launch(stream:, times: 2**60) })
        gate.close
        [found, x[0] == executable.launch_count + 1]
      RUBY
    end
  end

  it "for room among plain launches is ended within 100 ms" do
    expect_prompt(1, <<~RUBY)
      gate = hold(stream)
      900.times { add(stream, x, 1) }
      found = delays(launch: -> { loop { add(stream, x, 1) } })
      gate.close
      [found, x[0].between?(900, 1021)]
    RUBY
  end

  # On a GPU the driver waits for the device at about every 32nd executable, and at some new streams.
  { instantiate: "plain.source_graph.instantiate", stream: "Stream.new.tap(&:handle)" }.each do |name, make|
    it "for a busy device to make one more #{name} is ended within 100 ms" do
      expect_prompt(1, <<~RUBY)
        gate, kept = hold(stream), []
        found = delays(#{name}: -> { loop { kept.size < 300 ? kept << #{make} : sleep } })
        gate.close
        [found, plain.run(stream:) && x[0] == 2]
      RUBY
    end
  end

  it "for the compiler is ended within 100 ms, and the next compile works" do
    expect_prompt(1, <<~RUBY)
      source = Array.new(300) { |n| "__global__ void k\#{n}(float* x) { *x = sinf(*x) * FACTOR; }" }.join
      found = delays(compile: -> { CudaGraph.compile(source, options: ["-DFACTOR=\#{rand}"]) })
      [found, CudaGraph.compile("__global__ void next() {}").kernel_names == ["next"]]
    RUBY
  end

  # A signal is sent about every millisecond, so some arrive in each phase of the process's first compile.
  it "for the compiler leaves the process's signal handlers alone" do
    expect(value_from(<<~RUBY)).to match([be > 20, true, true])
      require "fiddle"
      sigaction = Fiddle::Function.new(Fiddle::Handle::DEFAULT["sigaction"], [Fiddle::TYPE_VOIDP] * 3, Fiddle::TYPE_INT)
      handlers = -> { (1..31).map { |signal| ("\\0" * 256).tap { sigaction.call(signal, nil, _1) }.unpack("Q@136l") } }
      sent, caught = [], []
      %w[INT TERM].each { |name| trap(name) { caught << name } }
      before = handlers.call
      compiler = Thread.new { CudaGraph.compile("#include <cuda_fp16.h>", options: ["-DFRESH=\#{rand}"]) }
      %w[INT TERM].each { |name| Process.kill(name, $$) && (sent << name) } until compiler.join(0.001)
      [sent.size, sleep(0.01) && caught.tally == sent.tally, handlers.call == before]
    RUBY
  end

  it "for the optimizer's copy of a program is ended within 100 ms, and optimizing then works" do
    skip "it needs compute capability 9.0" if CudaGraph::Device.current.compute_capability_major < 9
    expect_prompt(1, <<~RUBY)
      source = Array.new(200) { |n| "__global__ void k\#{n}(float* x) { *x = sinf(*x) * FACTOR; }" }.join
      # An abandoned copy is still finished, so each interrupt needs a program of its own.
      graphs = Array.new(2) do
        first = CudaGraph.compile(source, options: ["-DFACTOR=\#{rand}"])[:k0]
        Buffer.new(4).then { |cell| Graph.capture { |s| 2.times { s.launch(first, cell, threads: 1) } } }
      end
      found = delays(instantiate: -> { graphs.rotate!.first.instantiate(optimize: true) })
      unfused = graphs.first.instantiate(optimize: true, fuse: false).run
      [found, unfused.optimized_graph.reasons.map(&:programmatic?) == [true]]
    RUBY
  end

  it "for a cache entry that another thread has is ended within 100 ms" do
    expect_prompt(1, <<~RUBY)
      cache, lent, gate = Cache.new { |s| add(s, x, 1) }, Queue.new, Queue.new
      borrower = Thread.new { cache.with(:key) { lent.close && gate.pop } }
      lent.pop
      found = delays(with: -> { cache.with(:key) { nil } })
      gate.close && borrower.join
      [found, cache.with(:key) { |executable| executable.run } && x[0] == 2]
    RUBY
  end

  it "for room begins before the driver's own would, which is sooner for host blocks and conditionals" do
    expect(value_from(<<~RUBY)).to match([be_between(900, 1020), be_between(400, 509), be_between(20, 27)])
      x = ints(0)
      [->(s) { add(s, x, 1) }, ->(s) { s.if_then(x) { nil } }, ->(s) { s.host { nil } }].map do |work|
        executable = GraphCapture.capture(&work).run
        gate = hold
        launcher = Thread.new { executable.launch(times: 2000) }
        seen = nil
        (seen = executable.launch_count) && sleep(0.1) until seen == executable.launch_count && seen > 1
        launcher.kill.join
        gate.close && executable.synchronize && (seen - 1)
      end
    RUBY
  end
end
