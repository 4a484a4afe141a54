# frozen_string_literal: true

RSpec.describe "Under a Fiber scheduler" do
  let!(:x) { ints(0) }
  let!(:y) { ints(0) }
  let!(:stream) { CudaGraph::Stream.new.synchronize }
  let!(:gate) { Queue.new }
  let!(:executable) { capture { |captured| add(captured, x, 1) }.instantiate.upload(stream:) }

  after { gate.close }

  def counters(**options) = CudaGraph::Cache.new(**options) { |captured| ints(0).tap { add(captured, _1, 1) } }

  def count(cache) = cache.with(:key) { |cached, buffer| cached.launch && buffer[0] }

  # `together` runs each callable in a Fiber, starting them in order, and returns their values.
  shared_examples "a scheduler" do
    # Only the second Fiber lets the device go on, so a wait that held the thread would never end.
    {
      "a stream" => -> { stream.synchronize },
      "an executable" => -> { executable.synchronize },
      "the device" => -> { CudaGraph::Device.current.synchronize },
      "an event" => -> { CudaGraph::Event.new.tap { stream.record(_1) }.synchronize },
      "a read" => -> { x.to_a },
      "a write" => -> { x.write([1]) }
    }.each do |what, wait|
      it "runs other Fibers during a wait for #{what}" do
        executable.launch(stream: stream.host { gate.pop })
        waiting = -> { instance_exec(&wait) && [gate.closed?, x[0]] }
        expect(together(waiting, -> { sleep(0.01) && gate.close }).first).to eq([true, 1])
      end
    end

    it "runs other Fibers while a queue is full" do
      stream.host { gate.pop }
      together(-> { executable.launch(stream:, times: 1100) }, -> { gate.close })
      expect(x[0]).to eq(1100)
    end

    it "runs other Fibers during a compile" do
      source = "__global__ void put(int* x) { *x = 7; } // #{Random.new.rand}"
      order = []
      together(-> { order << CudaGraph.compile(source)[:put] }, -> { order << :other })
      expect([order.first, order.last.launch(x, threads: 1) && x[0]]).to eq([:other, 7])
    end

    it "shares a cache's copies among more Fibers than that" do
      cache = counters(copies: 2)
      request = -> { cache.with(:key) { |cached, buffer| cached.launch && sleep(0.002) && [buffer, buffer[0]] } }
      by_copy = together(*[request] * 8).group_by(&:first).values.map { |answers| answers.map(&:last).sort }
      expect([by_copy.length, by_copy.sum(&:length), by_copy]).to eq([2, 8, by_copy.map { (1.._1.length).to_a }])
    end

    it "lets others launch, read and capture while one Fiber is in the middle of a capture" do
      capturing = -> { capture { [1, 2].each { |digit| kernel(:append).launch(y, digit, threads: 1) && gate.pop } } }
      other = lambda do
        kernel(:append).launch(x, 5, threads: 1) && executable.launch
        [CudaGraph::Stream.current.default?, x[0], replay { |captured| append(captured, x, 7) } && x[0]]
      ensure
        gate.close
      end
      graph, seen = together(capturing, other)
      expect([seen, y[0], graph.instantiate.launch && y[0]]).to eq([[true, 6, 67], 0, 12])
    end

    it "keeps each Fiber's Stream#use to itself" do
      using = -> { stream.use { gate.pop || CudaGraph::Stream.current } }
      expect(together(using, -> { gate.close && CudaGraph::Stream.current })).to eq([stream, CudaGraph::Stream.default])
    end

    it "still refuses work that would escape a capture through a blocking Fiber" do
      escaping = -> { capture { Fiber.new(blocking: true) { kernel(:append).launch(x, 1, threads: 1) }.resume } }
      together(-> { expect(&escaping).to raise_error(CudaGraph::CaptureError, /another Fiber/) })
    end

    it "raises a host block's exception in the Fiber that queued it, and in no other" do
      other = CudaGraph::Stream.new.synchronize
      failing = lambda do
        stream.host { raise IOError }
        gate.pop
        expect { other.synchronize }.to raise_error(IOError)
      end
      bystander = lambda do
        sleep(0.1)
        expect(add(other, y, 3).synchronize && y[0]).to eq(3)
      ensure
        gate.close
      end
      together(failing, bystander)
    end
  end

  describe "of the simplest kind" do
    def together(...) = TinyScheduler.run(...)

    it_behaves_like "a scheduler"

    it "survives compaction, and a Fiber that is never resumed from its wait" do
      executable.launch(stream: stream.host { gate.pop })
      elsewhere do
        Fiber.set_scheduler(TinyScheduler.new)
        Fiber.schedule { x.to_a } && nil
      end
      expect(together(-> { x[0] }, -> { GC.compact && gate.close }).first).to eq(1)
    end
  end

  describe "from the async gem", :async do
    before { require "async" }

    def together(*jobs) = reactor { |task| jobs.map { |job| task.async { job.call } }.map(&:wait) }

    def reactor(&block)
      thread = Thread.new { Async(&block).wait }
      thread.value
    ensure
      thread&.kill
    end

    it_behaves_like "a scheduler"

    it "ends a wait at a timeout, and the work can be waited for again" do
      executable.launch(stream: stream.host { gate.pop })
      reactor do |task|
        expect { task.with_timeout(0.02) { x[0] } }.to raise_error(Async::TimeoutError)
        expect(gate.close && x[0]).to eq(1)
      end
    end

    it "loses no copy to tasks that are stopped while they hold one or wait for one" do
      cache = counters
      reactor do |task|
        tasks = Array.new(2) { task.async { cache.with(:key) { gate.pop } } }
        sleep(0.001) until cache.stats[:size] == 1
        tasks.reverse_each(&:stop)
        expect(count(cache)).to eq(1)
      end
    end
  end
end
