# frozen_string_literal: true

RSpec.describe CudaGraph::ScratchPool do
  let!(:pool) { described_class.new }
  let!(:x) { ints(0) }
  let(:streams) { Array.new(2) { CudaGraph::Stream.new(non_blocking: true) } }

  before { Helpers.program }

  def mebibytes(count) = count << 20

  # Appends `digit` to `into`, by way of the last element of that much scratch.
  def through(stream, size, digit, into: x)
    stream.scratch(mebibytes(size) / 4, dtype: :int32) do |scratch|
      last = scratch.slice(scratch.length - 1, 1)
      stream.memcpy(from: into, to: last)
      append(stream, last, digit)
      stream.memcpy(from: last, to: into)
    end
  end

  def user(size, digit, into: x, **options)
    capture { |stream| through(stream, size, digit, into:) }.instantiate(scratch: pool, **options)
  end

  def memory_taken
    before = free_memory
    yield
    before - free_memory
  end

  it "grows to its largest user, and leaves the earlier ones as they were", :alone do
    users = []
    first = nil
    taken = memory_taken do
      first = (users << user(32, 1)).first.handle
      users.push(user(128, 2), user(64, 3))
    end
    users.each(&:launch)
    expect([x[0], users.first.handle]).to eq([123, first])
    expect(taken).to be_within(mebibytes(8)).of(mebibytes(128))
  end

  it "grows while a launch is queued" do
    small = user(1, 1)
    holding(streams[0], at_most: 1) do
      small.launch(stream: streams[0])
      user(8, 2).launch(stream: streams[1])
    end
    expect(x[0]).to eq(12)
  end

  it "is one piece of memory, however it has grown" do
    users = [1, 3, 5].map { |size| user(size, 1) }
    out = CudaGraph::Buffer.new(mebibytes(7))
    graph = capture do |stream|
      stream.scratch(out.length, dtype: :uint8) { |all| stream.memset(all, 7) && stream.memcpy(from: all, to: out) }
    end
    [*users, graph.instantiate(scratch: pool)].each(&:launch)
    expect([x[0], out.to_binary.count("\x07")]).to eq([111, out.length])
  end

  it "frees its memory with the last of itself and its users", :alone do
    executable = nil
    expect(memory_taken { (executable = user(64, 4)) && pool.destroy! }).to be > mebibytes(56)
    expect(memory_taken { executable.launch.destroy! }).to be < -mebibytes(56)
    expect([x[0], pool.inspect]).to eq([4, "#<CudaGraph::ScratchPool destroyed>"])
    expect { user(1, 1) }.to raise_error(CudaGraph::InvalidOperationError, "ScratchPool already destroyed")
  end

  it "holds the workspaces of gemms", :alone do
    a = floats(2, 3, 4, 5)
    products = Array.new(4) { floats(0, 0, 0, 0) }
    graphs = products.map { |c| capture { |stream| stream.gemm(a, a, c, m: 2, n: 2, k: 2) } }
    users = [graphs.first.instantiate(scratch: pool).run]
    taken = memory_taken { users += graphs.drop(1).map { |graph| graph.instantiate(scratch: pool) } }
    users.zip(streams.cycle) { |executable, stream| executable.launch(stream:) }
    expect(products.map(&:to_a)).to all(eq([16, 21, 28, 37]))
    expect(taken).to be < (CudaGraph.backend == :cuda ? mebibytes(8) : 1)
  end

  it "refuses more than the card has, and goes on working" do
    small = user(1, 5)
    [CudaGraph::Device.current.total_memory >> 20, 1 << 30].each do |size|
      expect { user(size, 1) }.to raise_error(CudaGraph::MemoryError, /cannot allocate/)
    end
    expect([small, user(4, 6)].each(&:launch) && x[0]).to eq(56)
  end

  it "has separate memory on each device" do
    source = <<~RUBY
      pool = ScratchPool.new
      p(Device.list.first(2).map do |device|
        out = Buffer.new(1, dtype: :int32, device:)
        graph = device.use { Graph.capture { |s| s.scratch(1, dtype: :int32) { s.memset(_1, 7) && s.memcpy(from: _1, to: out) } } }
        graph.instantiate(scratch: pool).launch && out[0]
      end.uniq)
    RUBY
    expect(output_of(source, env: { "CUDA_GRAPH_SIMULATE" => "sm_90,sm_86" })).to eq("[7]\n")
  end

  describe "keeps launches in turn" do
    # Nothing but the pool orders them, so without it the second would run first, and the sanitizer would see a race.
    def race(first)
      holding(streams[0], at_most: 1) do
        first.launch(stream: streams[0])
        yield
      end
      x[0]
    end

    it "across streams" do
      first, second = [1, 2].map { |digit| user(digit, digit) }
      expect(race(first) { second.launch(stream: streams[1], times: 2) }).to eq(122)
    end

    it "when the earlier one has finished, though nobody waited for it" do
      first, second = [1, 2].map { |digit| user(1, digit) }
      first.launch(stream: streams[0])
      sleep(0.05) && CudaGraph::Stream.new.synchronize
      expect(second.launch(stream: streams[1]) && x[0]).to eq(12)
    end

    it "when they are optimized" do
      first, second = [1, 2].map { |digit| user(digit, digit, optimize: true) }
      expect(race(first) { second.launch(stream: streams[1]) }).to eq(12)
    end

    it "after an update that needs more memory, and after one from no scratch", :alone do
      first = user(1, 9)
      second = capture { |stream| append(stream, x, 9) }.instantiate(scratch: pool)
      taken = memory_taken do
        first.update!(capture { |stream| through(stream, 65, 1) })
        second.recapture { |stream| through(stream, 64, 2) }
      end
      expect(race(first) { second.launch(stream: streams[1]) }).to eq(12)
      expect(taken).to be_within(mebibytes(8)).of(mebibytes(64))
    end

    it "in a profile" do
      first, second = [1, 2].map { |digit| user(1, digit) }
      holding(streams[0], at_most: 0.2) { first.launch(stream: streams[0]) && second.profile }
      expect(x[0]).to eq(12)
    end

    it "from many threads, which grow it as they go" do
      threads = (1..4).map do |size|
        Thread.new do
          graph = capture do |stream|
            stream.scratch(mebibytes(size) / 4, dtype: :int32) do |scratch|
              first = scratch.slice(0, 1)
              stream.memcpy(from: x, to: first) && add(stream, first, size) && stream.memcpy(from: first, to: x)
            end
          end
          executable = graph.instantiate(scratch: pool)
          CudaGraph::Stream.new.use { 25.times { executable.launch && Thread.pass } }
        end
      end
      expect(threads.each(&:join) && x[0]).to eq(250)
    end
  end
end
