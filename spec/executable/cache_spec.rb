# frozen_string_literal: true

RSpec.describe CudaGraph::Cache do
  let(:captures) { [] }
  let(:cache) do
    described_class.new(max: 2) do |stream, key|
      captures << key
      raise IOError if key == :bad

      ints(0).tap { |buffer| add(stream, buffer, 1) }
    end
  end

  def count(key) = cache.with(key) { |executable, buffer| executable.launch && buffer[0] }

  it "captures on a miss, keeps the block's value, and returns the borrower's" do
    expect([%i[a b a a].map { |key| count(key) }, captures]).to eq([[1, 1, 2, 3], %i[a b]])
    expect(cache.stats).to eq(hits: 2, misses: 2, evictions: 0, size: 2)
  end

  it "evicts the least recently used, and frees it" do
    lent = %i[a b a c].to_h { |key| [key, cache.with(key) { |executable| executable }] }
    expect(lent.transform_values(&:destroyed?)).to eq(a: false, b: true, c: false)
    expect(cache.stats).to include(evictions: 1, size: 2)
  end

  it "never evicts an entry that is lent" do
    cache.with(:a) do |executable, buffer|
      cache.with(:b) { %i[c d].each { |key| count(key) } }
      expect(executable.launch && buffer[0]).to eq(1)
    end
    expect([count(:a), cache.stats[:size]]).to eq([2, 2])
  end

  it "stores nothing, and evicts nothing, when the capture raises" do
    %i[a b].each { |key| count(key) }
    2.times { expect { count(:bad) }.to raise_error(IOError) }
    expect(cache.stats).to eq(hits: 0, misses: 4, evictions: 0, size: 2)
  end

  it "takes an entry back when its borrower raises" do
    expect { cache.with(:a) { raise IOError } }.to raise_error(IOError)
    expect([count(:a), captures]).to eq([1, [:a]])
  end

  it "lends an entry to one thread at a time, and captures it once" do
    cache
    threads = Array.new(8) do
      Thread.new { Array.new(10) { cache.with(:a) { |run, buffer| run.launch && Thread.pass.nil? && buffer[0] } } }
    end
    expect([threads.flat_map(&:value).sort, captures]).to eq([(1..80).to_a, [:a]])
  end

  it "raises rather than wait for an entry that this thread has" do
    cache.with(:a) { expect { count(:a) }.to raise_error(CudaGraph::InvalidOperationError, /already has/) }
  end

  it "is unharmed by a key that changes later" do
    key = [1, +"a"]
    count(key)
    key.last << "b"
    expect([count([1, "a"]), count(key)]).to eq([2, 1])
  end

  it "frees everything when it is destroyed" do
    executable = cache.with(:a) { |lent| lent }
    cache.destroy!
    expect([cache.destroyed?, executable.destroyed?]).to eq([true, true])
    expect { count(:a) }.to raise_error(CudaGraph::InvalidOperationError, "Cache already destroyed")
  end

  it "needs a block and a positive max" do
    expect { described_class.new }.to raise_error(ArgumentError, /block/)
    expect { described_class.new(max: 0) { nil } }.to raise_error(ArgumentError, /max:/)
  end
end
