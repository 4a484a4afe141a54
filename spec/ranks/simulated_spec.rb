# frozen_string_literal: true

RSpec.describe "Simulated ranks", :simulator, :subprocess do
  # One thread calls the block in `source` for each rank, and then waits for all.
  def driving(source, cards: 2)
    on_cards(cards, <<~RUBY)
      communicators = Communicator.for_devices(Device.list)
      results = nil
      error = refusal do
        results = communicators.map do |own|
          own.device.use do
            rank, size, stream = own.rank, own.size, Stream.default
            #{source}
          end
        end
        Device.list.each(&:synchronize)
      end
      Device.list.each(&:synchronize)
      error&.then { [_1.class, _1.message] } || results.map(&:to_a)
    RUBY
  end

  def failure(message) = match([CudaGraph::CommunicatorError, message])

  it "are all driven by one thread, each instantiating and launching before the next has begun" do
    expect(driving(<<~RUBY, cards: 3)).to eq([[(3**9) * 6, 3], [(3**9) * 6, 1], [(3**9) * 6, 2]])
      x = ints(rank + 1, 0)
      stream.exchange(own, send: x.slice(0, 1), to: (rank + 1) % size, receive: x.slice(1, 1), from: (rank - 1) % size)
      Graph.capture { |s| s.all_reduce(own, x.slice(0, 1)) }.instantiate.launch(times: 10)
      x
    RUBY
  end

  it "run on the null streams of their cards" do
    expect(driving("ints(rank + 1).tap { |x| Stream.wrap(0).all_reduce(own, x) }")).to eq([[3], [3]])
  end

  {
    "verb" => "rank.zero? ? stream.all_reduce(own, ints(1)) : stream.broadcast(own, ints(1))",
    "length" => "stream.all_reduce(own, ints(*[1] * (rank + 1)))",
    "dtype" => "stream.all_reduce(own, Buffer.new(1, dtype: %i[int32 float32][rank]))",
    "op" => "stream.all_reduce(own, ints(1), op: %i[sum max][rank])",
    "root" => "stream.broadcast(own, ints(1), root: rank)"
  }.each do |what, source|
    it "report a disagreement on the #{what}, once" do
      expect(driving(source)).to failure(/\Aranks 0 and 1 disagree on the #{what}\b/)
    end
  end

  it "report collectives in another order, with each rank's node" do
    first = /rank 0 is in its collective 2: all_reduce of 1 int32, op: :sum, node 1 "sum", captured at -e:\d+/
    expect(driving(<<~RUBY)).to failure(/order.*\n  #{first}\n  rank 1 .*: broadcast of 1 int32, root: 0/)
      verbs = [->(s) { s.all_reduce(own, ints(1), label: "sum") }, ->(s) { s.broadcast(own, ints(1)) }]
      Graph.capture { |s| [verbs.first, *verbs.rotate(rank)].each { _1.call(s) } }.instantiate.launch
    RUBY
  end

  it "report an exchange whose halves differ" do
    expect(driving(<<~RUBY)).to failure(/disagree on the length.*\n  rank 0 .* sending 2 int32 to rank 1\n/)
      rank.zero? ? stream.exchange(own, send: ints(1, 2), to: 1) : stream.exchange(own, receive: ints(0), from: 0)
    RUBY
  end

  it "report ranks that both send before they receive" do
    expect(driving(<<~RUBY)).to failure(/each waits for another/)
      stream.exchange(own, send: ints(1), to: 1 - rank).exchange(own, receive: ints(0), from: 1 - rank)
    RUBY
  end

  it "report a missing rank without waiting for the timeout, if no other thread could bring it" do
    expect(driving("stream.all_reduce(own, ints(1)) if rank != 1", cards: 3))
      .to failure(/no thread left to queue more.*\n  rank 0 is in .*\n  rank 1 has queued no collective\n  rank 2 is/)
  end

  it "report two communicators that the ranks use in different orders" do
    expect(on_cards(2, <<~RUBY)).to match(/rank 1 has its collective 1 queued behind other work/)
      sets = Array.new(2) { Communicator.for_devices([0, 1]) }
      sets.transpose.each_with_index do |owns, rank|
        owns.rotate(rank).each { |own| own.device.use { Stream.default.all_reduce(own, ints(1)) } }
      end
      Timeout.timeout(20) { refusal { Stream.default.synchronize }.message }
    RUBY
  end

  it "tell every thread that drives one" do
    expect(on_ranks("refusal { stream.all_reduce(own, ints(*[1] * (rank + 1))).synchronize }.class"))
      .to eq([CudaGraph::CommunicatorError] * 3)
  end

  it "tell each thread that queued once, whoever else waits for its stream" do
    expect(on_cards(2, <<~RUBY)).to eq([1, 1, nil])
      owns, turns = Communicator.for_devices([0, 1]), Array.new(3) { Queue.new }
      threads = owns.map do |own|
        Thread.new do
          own.device.use { Stream.default.all_reduce(own, ints(*[1] * (own.rank + 1))) }
          turns[own.rank].pop
          [1, 0, 1].count { |index| refusal { Device.new(index).synchronize } }.tap { turns[own.rank + 1].close }
        end
      end
      turns.first.close
      [*threads.map(&:value), refusal { Device.list.each(&:synchronize) }]
    RUBY
  end

  it "report the failures of two communicators on one stream" do
    expect(on_cards(2, <<~RUBY)).to match([/length/, /length/, nil])
      Array.new(2) { Communicator.for_devices([0, 1]) }.flatten.each do |own|
        own.device.use { Stream.default.all_reduce(own, ints(*[1] * (own.rank + 1))) }
      end
      Array.new(3) { refusal { Device.list.each(&:synchronize) }&.message }
    RUBY
  end

  it "go on freeing memory after a launch that a failed communicator refused" do
    expect(on_cards(2, <<~RUBY)).to eq(0)
      (sound,), (failed,) = sets = Array.new(2) { Communicator.for_devices([0, 1]) }
      x = ints(1)
      executable = Graph.capture { |s| s.all_reduce(sound, x) && s.all_reduce(failed, x) }.instantiate
      refusal { Stream.default.all_reduce(failed, x).synchronize }
      refusal { executable.launch } || abort("it was launched")
      Device.default.free_memory.tap { Buffer.new(1 << 20, dtype: :int32).destroy! } - Device.default.free_memory
    RUBY
  end

  it "wait past the timeout for a rank whose kernels are still running" do
    expect(on_cards(2, <<~RUBY)).to eq(2)
      source = "__global__ void spin(volatile int* x) { for (int i = 0; i < 3000000; i++) x[1] = i; }"
      spin = CudaGraph.compile(source, device: 1)[:spin]
      buffers = [0, 1].map { |device| Buffer.from([1, 0], dtype: :int32, device:) }
      Stream.default(device: 1).launch(spin, buffers[1], threads: 1)
      owns = Communicator.for_devices([0, 1], timeout: 0.1)
      owns.reverse_each { |own| Stream.default(device: own.device).all_reduce(own, buffers[own.rank]) }
      buffers[0][0]
    RUBY
  end

  it "join from threads with one id, which serves only once" do
    expect(on_cards(2, <<~RUBY)).to match([[0, 1], /needs a new id/, /simulator runs only the ranks of one/])
      id = Communicator.unique_id
      owns = [0, 1].map { |rank| Thread.new { Communicator.new(id:, rank:, size: 2, device: rank) } }.map(&:value)
      [owns.map(&:rank), *[id, "x" * 128].map { |it| Communicator.new(id: it, rank: 0, size: 2) rescue $!.message }]
    RUBY
  end

  it "find a race with a collective's buffer, and a collective of unwritten scratch" do
    own, = CudaGraph::Communicator.for_devices([0])
    x = ints(1)
    expect(capture { |s| s.parallel(->(t) { t.all_reduce(own, x) }, ->(t) { add(t, x, 1) }) }).not_to be_race_free
    expect { replay { |s| s.scratch(1, dtype: :int32) { |spare| s.all_reduce(own, spare, to: x) } } }
      .to raise_error(CudaGraph::KernelFault, /collective used an uninitialized value/)
  end
end
