# frozen_string_literal: true

RSpec.describe CudaGraph::Cache, "for serving" do
  let(:captures) { [] }
  let(:gate) { Queue.new }

  def counters(**options)
    Helpers.program
    described_class.new(**options) do |stream, key|
      captures << key
      ints(0).tap { |buffer| 2.times { add(stream, buffer, 1) } }
    end
  end

  def count(cache, key) = cache.with(key) { |executable, buffer| executable.launch && buffer[0] }

  # Returns once the thread holds a copy, which it keeps until the gate closes, or waits for one.
  def borrower(cache, key)
    arrived = Queue.new
    thread = Thread.new { cache.with(key) { |*lent| arrived.close && gate.pop.then { yield(*lent) } } }
    arrived.pop
    thread
  end

  def waiter(&block) = Thread.new(&block).tap { |thread| Thread.pass until thread.stop? }

  describe "copies:" do
    it "lends that many at once, each with its own capture, state and stream, and makes the next wait" do
      cache = counters(copies: 3)
      holders = Array.new(3) do
        borrower(cache, :a) { |executable, buffer| [executable.launch, buffer, CudaGraph::Stream.current, buffer[0]] }
      end
      fourth = waiter { count(cache, :a) }
      expect([fourth.alive?, captures]).to eq([true, %i[a a a]])
      gate.close
      *parts, values = holders.map(&:value).transpose
      expect([parts.map { _1.uniq.length }, values, fourth.value]).to eq([[3, 3, 3], [2, 2, 2], 4])
      expect([parts.last.any?(&:default?), cache.stats]).to eq([false, { hits: 1, misses: 3, evictions: 0, size: 1 }])
    end

    it "captures another only when none is free" do
      cache = counters(copies: 4)
      expect([Array.new(3) { count(cache, :a) }, captures]).to eq([[2, 4, 6], [:a]])
    end

    it "leaves the current stream alone when there is one copy" do
      stream = CudaGraph::Stream.new
      expect(stream.use { counters.with(:a) { CudaGraph::Stream.current } }).to be(stream)
    end

    it "lets one copy's work finish while another's is held up" do
      cache = counters(copies: 2).warm([:a])
      cache.with(:a) do |executable|
        holding(CudaGraph::Stream.current) { expect(executable.launch && elsewhere { count(cache, :a) }).to eq(2) }
      end
    end

    it "serves waiters in the order in which they came, before a thread that comes back for more" do
      cache = counters
      served = []
      waiters = cache.with(:a) { Array.new(3) { |index| waiter { cache.with(:a) { served << index } } } }
      cache.with(:a) { served << :again }
      expect(waiters.each(&:join) && served).to eq([0, 1, 2, :again])
    end

    it "passes over a waiter that has been killed" do
      cache = counters
      first, second = cache.with(:a) { Array.new(2) { waiter { count(cache, :a) } }.tap { _1.first.kill.join } }
      expect([first.value, second.value]).to eq([nil, 2])
    end

    it "raises rather than wait for copies that this thread, or one that waits too, has" do
      cache = counters(copies: 2)
      refusal = raise_error(CudaGraph::InvalidOperationError, /wait for ever/)
      cache.with(:a) { cache.with(:a) { expect { count(cache, :a) }.to refusal } }
      other = cache.with(:a) do
        waiter { cache.with(:a) { count(cache, :a) } }.tap { expect { count(cache, :a) }.to refusal }
      end
      expect(other.value).to eq(2)
    end

    it "counts keys against max:, and frees all the copies of the one that goes" do
      cache = counters(max: 1, copies: 2)
      lent = cache.with(:a) { |first| cache.with(:a) { |second| [first, second, CudaGraph::Stream.current] } }
      expect { count(cache, :b) }.to change { lent.map(&:destroyed?).uniq }.from([false]).to([true])
      expect(cache.stats).to include(evictions: 1, size: 1)
    end

    it "keeps the other copies when a capture raises" do
      cache = described_class.new(copies: 2) { (captures << :a).length == 2 ? raise(IOError) : captures.length }
      cache.with(:a) { expect { cache.with(:a) { nil } }.to raise_error(IOError) }
      expect(cache.with(:a) { |_, first| cache.with(:a) { |_, second| [first, second] } }).to eq([1, 3])
    end

    it "refuses those who wait when it is destroyed" do
      cache = counters
      waiting = cache.with(:a) do
        waiter { expect { count(cache, :a) }.to raise_error(/already destroyed/) }.tap { cache.destroy! }
      end
      expect(waiting.join && cache.stats[:size]).to eq(0)
    end

    it "gives every request its own answer under load, with evictions and shared scratch" do
      Helpers.program
      cache = described_class.new(max: 3, copies: 3, share_scratch: true) do |stream, length|
        CudaGraph::Buffer.new(length, dtype: :int32).tap do |buffer|
          stream.scratch(length, dtype: :int32) do |scratch|
            stream.memcpy(from: buffer, to: scratch) && add(stream, scratch, length)
            stream.memcpy(from: scratch, to: buffer)
          end
        end
      end
      threads = Array.new(6) do |seed|
        Thread.new(Random.new(seed)) do |random|
          Array.new(30) { [random.rand(1..4), random.rand(1000)] }.reject do |length, value|
            answer = cache.with(length) { |run, buffer| buffer.write([value] * length) && run.launch && buffer.to_a }
            answer == [value + length] * length
          end
        end
      end
      expect([threads.flat_map(&:value), cache.stats.values_at(:hits, :misses).sum]).to eq([[], 180])
      expect(cache.stats[:size]).to eq(3)
    end
  end

  describe "#warm" do
    it "captures every copy that is missing, and launches none" do
      cache = counters(copies: 2)
      count(cache, 1)
      expect([cache.warm(1..2).warm([2]), captures]).to eq([cache, [1, 1, 2, 2]])
      expect([cache.with(2) { |_, buffer| [buffer[0], count(cache, 2)] }, cache.stats])
        .to eq([[0, 2], { hits: 2, misses: 4, evictions: 0, size: 2 }])
    end

    it "does not wait for a copy that is lent" do
      cache = counters(copies: 2)
      expect(cache.with(:a) { cache.warm([:a]) } && captures).to eq(%i[a a])
    end

    it "ends when there is no room to keep the key" do
      cache = counters(max: 1, copies: 2)
      expect(cache.with(:a) { cache.warm([:b]) }.stats).to include(size: 1, evictions: 2)
    end

    it "takes a list that ends" do
      expect { counters.warm(16) }.to raise_error(TypeError, /Enumerable, not Integer/)
      expect { counters.warm(1..) }.to raise_error(ArgumentError, /end/)
    end
  end

  it "optimizes with optimize:" do
    cache = counters(optimize: true)
    expect([count(cache, :a), cache.with(:a) { |executable| executable.optimized_graph.fusions.length }]).to eq([2, 1])
  end

  it "holds the largest key's scratch once for each copy with share_scratch:, until it is destroyed", :alone do
    cache = described_class.new(copies: 2, share_scratch: true) do |stream, size|
      stream.scratch(size << 20, dtype: :uint8) { |scratch| stream.memset(scratch.slice(0, 1)) }
    end
    before = free_memory
    expect(cache.warm([32, 64, 48]) && (before - free_memory)).to be_within(12 << 20).of(128 << 20)
    expect(cache.destroy! || (before - free_memory)).to be < 12 << 20
  end

  it "gives different keys different pools while it can, so that one does not wait for the other" do
    cache = counters(copies: 2, share_scratch: true).warm(%i[a b])
    cache.with(:a) do |executable|
      holding(CudaGraph::Stream.current) { expect(executable.launch && count(cache, :b)).to eq(2) }
    end
  end
end
