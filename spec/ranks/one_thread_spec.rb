# frozen_string_literal: true

RSpec.describe "One thread that drives every rank", :nccl, :subprocess do
  # `each_rank` yields a rank's communicator, stream and buffer, with its card current.
  def driving(source, timeout: 20)
    on_two_cards(<<~RUBY, nccl: true)
      communicators = Communicator.for_devices([0, 1], timeout: #{timeout})
      parts = communicators.map do |own|
        own.device.use { [own, Stream.new(non_blocking: true).tap(&:synchronize), ints(own.rank + 1, 0, 0, 0, 0, 0)] }
      end
      each_rank = ->(&work) { parts.map { |part| part.first.device.use { work.call(*part) } } }
      verbs = lambda do |own, s, x|
        s.exchange(own, send: x.slice(0, 1), to: 1 - own.rank, receive: x.slice(1, 1), from: 1 - own.rank)
        s.all_gather(own, from: x.slice(1, 1), to: x.slice(2, 2))
        s.reduce_scatter(own, from: x.slice(2, 2), to: x.slice(4, 1))
        s.broadcast(own, x.slice(4, 1), root: 0)
        s.all_reduce(own, x.slice(0, 1), to: x.slice(5, 1))
      end
      #{source}
    RUBY
  end

  let(:results) { [[1, 2, 2, 1, 4, 3], [2, 1, 2, 1, 4, 3]] }

  it "queues all the verbs of one rank before the next has begun" do
    expect(driving("each_rank.call(&verbs); each_rank.call { _3.to_a }")).to eq(results)
  end

  it "captures, instantiates and launches one rank's graph before the next has begun" do
    expect(driving(<<~RUBY)).to eq(results)
      each_rank.call { |own, stream, x| Graph.capture { verbs.call(own, _1, x) }.instantiate.launch(stream:, times: 10) }
      each_rank.call { _3.to_a }
    RUBY
  end

  it "is not held up by the release of much memory between one rank's launch and the next's" do
    expect(driving(<<~RUBY)).to eq([3, 3])
      dropped = Array.new(2) { Array.new(300) { ints(0) } }
      each_rank.call do |own, stream, x|
        dropped.pop.each(&:destroy!)
        stream.all_reduce(own, x)
      end
      each_rank.call { _3[0] }
    RUBY
  end

  it "frees what it drops while a collective is always under way", :alone do
    expect(driving(<<~RUBY)).to be < 5
      executables = each_rank.call { |own, _, x| Graph.capture { _1.all_reduce(own, x, op: :max) }.instantiate }
      dropped = Array.new(12) { Buffer.new(100 << 20, dtype: :uint8) }
      before = Device.default.free_memory
      dropped.each do |buffer|
        executables[0].launch(stream: parts[0][1])
        buffer.destroy!
        executables[1].launch(stream: parts[1][1])
      end
      executables[0].launch(stream: parts[0][1])
      unfreed = dropped.size - ((Device.default.free_memory - before) / (100 << 20))
      executables[1].run(stream: parts[1][1]) && unfreed
    RUBY
  end

  it "waits for room, where Timeout can end that, before the driver would block" do
    expect(driving(<<~RUBY)).to eq([16, 2])
      executables = each_rank.call { |own, _, x| Graph.capture { _1.all_reduce(own, x, op: :max) }.instantiate }
      Thread.new { sleep } # The simulator would otherwise know that no rank can come.
      Timeout.timeout(0.5) { loop { executables[0].launch(stream: parts[0][1]) } } rescue nil
      count = executables[0].launch_count
      executables[1].launch(stream: parts[1][1], times: count)
      [count, parts[0][2][0]]
    RUBY
  end

  it "is told if it waits for one rank too soon, and can go on with new communicators" do
    expect(driving(<<~RUBY, timeout: 5)).to match([/must queue the work of all before it waits for any/, [30, 30]])
      error = refusal { each_rank.call { |own, stream, x| stream.all_reduce(own, x).synchronize } }
      parts.zip(Communicator.for_devices([0, 1])) { |part, own| part[0] = own }
      each_rank.call { |own, _, x| x.write([10 * (own.rank + 1)]) }
      each_rank.call { |own, stream, x| stream.all_reduce(own, x) }
      [error.message, each_rank.call { _3[0] }]
    RUBY
  end
end
