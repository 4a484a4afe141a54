# frozen_string_literal: true

RSpec.describe "Collectives", :nccl, :subprocess do
  let(:ranks) { [*0...rank_count] }

  # What each verb gives each rank, if rank r has the elements `own[r]`, two for each rank.
  def results_of(own)
    sums = own.transpose.map(&:sum)
    ranks.map do |rank|
      { all_reduce: sums, in_place: own.transpose.map(&:max), broadcast: own.last, all_gather: own.flatten,
        reduce_scatter: sums[2 * rank, 2], exchange: own[rank - 1] }
    end
  end

  def elements(round) = ranks.map { |rank| Array.new(2 * rank_count) { (_1 * 7 % 5) + (10 * rank) + (100 * round) } }

  let(:every_verb) { <<~RUBY }
    input = ints(*[0] * (2 * size))
    lengths = { all_reduce: 2 * size, in_place: 2 * size, broadcast: 2 * size, all_gather: 2 * size * size,
                reduce_scatter: 2, exchange: 2 * size }
    out = lengths.transform_values { |length| Buffer.new(length, dtype: :int32) }
    verbs = lambda do |s|
      s.all_reduce(own, input, to: out[:all_reduce])
      %i[in_place broadcast].each { |name| s.memcpy(from: input, to: out[name]) }
      s.all_reduce(own, out[:in_place], op: :max)
      s.broadcast(own, out[:broadcast], root: size - 1)
      s.all_gather(own, from: input, to: out[:all_gather])
      s.reduce_scatter(own, from: input, to: out[:reduce_scatter])
      s.exchange(own, send: input, to: (rank + 1) % size, receive: out[:exchange], from: (rank - 1) % size)
    end
    round = lambda do |number, &run|
      input.write(#{Array.new(4) { elements(_1) }}[number][rank])
      run.call
      out.transform_values(&:to_a)
    end
  RUBY

  it "give the right values on a stream, on each replay, and optimized" do
    found = on_ranks(<<~RUBY)
      #{every_verb}
      graph = Graph.capture(&verbs)
      plain, optimized = graph.instantiate, graph.instantiate(optimize: true)
      [round.call(0) { plain.launch }, round.call(1) { plain.launch(times: 3) }, round.call(2) { verbs.call(stream) },
       round.call(3) { optimized.launch }]
    RUBY
    expect(found.transpose).to eq(Array.new(4) { results_of(elements(_1)) })
  end

  it "reduce every dtype by every op" do
    dtypes = %i[int8 uint8 int32 uint32 int64 uint64 float16 bfloat16 float32 float64]
    found = on_ranks(<<~RUBY)
      buffers = #{dtypes}.product(%i[sum prod min max avg]).map { |dtype, op| [Buffer.from([2 * rank + 1, 4], dtype:), op] }
      Graph.capture { |s| buffers.each { |buffer, op| s.all_reduce(own, buffer, op:) } }.instantiate.launch
      buffers.map { |buffer, _| buffer.to_a }
    RUBY
    odd = ranks.map { (2 * _1) + 1 }
    expected = [[odd.sum, 4 * rank_count], [odd.inject(:*), 4**rank_count], [1, 4], [odd.max, 4]]
    average = [be_within(0.04).of(rank_count), be_within(0.04).of(4)]
    expect(found).to all(match([*expected, average] * dtypes.size))
  end

  it "wrap integers, round their averages toward zero, and move those of 16 bits" do
    found = on_ranks(<<~RUBY)
      wrapping, halves = Buffer.from([100], dtype: :int8), ints(*(rank.zero? ? [-7, 7] : [0, 0]))
      short = Buffer.from([-300 - rank], dtype: :int16)
      stream.all_reduce(own, wrapping).all_reduce(own, halves, op: :avg).broadcast(own, short, root: 1)
      [wrapping, halves, short].map(&:to_a)
    RUBY
    expect(found).to all(eq([[100 * rank_count].pack("c").unpack("c"), [-(7 / rank_count), 7 / rank_count], [-301]]))
  end

  it "work in place, on scratch, on pinned memory, and on megabytes" do
    found = on_ranks(<<~RUBY)
      whole, parts = ints(*[rank + 1] * size), ints(*[rank + 1] * size)
      pinned, large = PinnedBuffer.from([rank], dtype: :int32), Buffer.new(1 << 19, dtype: :int32)
      Graph.capture do |s|
        s.all_gather(own, from: whole.slice(rank, 1), to: whole)
        s.reduce_scatter(own, from: parts, to: parts.slice(rank, 1))
        s.scratch(large.length, dtype: :int32) { |spare| s.memset(spare, rank + 1) && s.all_reduce(own, spare, to: large) }
        s.all_reduce(own, pinned, op: :max)
      end.instantiate.launch
      [whole.to_a, parts[rank], pinned[0], large.to_a.uniq]
    RUBY
    total = ranks.sum + rank_count
    expect(found).to all(eq([ranks.map(&:succ), total, ranks.last, [total]]))
  end

  it "pass a message along the ranks, with one half of an exchange each" do
    found = on_ranks(<<~RUBY)
      x = ints(1)
      Graph.capture do |s|
        s.exchange(own, send: nil, to: nil, receive: x, from: rank - 1) if rank > 0
        add(s, x, 10)
        s.exchange(own, send: x, to: rank + 1) if rank + 1 < size
      end.instantiate.launch
      x[0].tap { stream.all_reduce(own, ints(0)).synchronize }
    RUBY
    expect(found).to eq(ranks.map { 11 + (10 * _1) })
  end

  it "keep the order in which they were added, in branches, in children and on separate streams" do
    found = on_ranks(<<~RUBY)
      buffers = Array.new(5) { |index| ints(*[rank] * (index + 1)) }
      child = Graph.capture { |s| s.all_reduce(own, buffers[1]) }
      # On rank 0 the first branch is the longest, and the first stream is held up.
      first = ->(s) { (rank.zero? ? 40 : 0).times { add(s, buffers[0], 0) } && s.all_reduce(own, buffers[0]) }
      graph = Graph.capture { |s| s.parallel(first, ->(t) { t.embed(child) }, ->(t) { t.all_reduce(own, buffers[2]) }) }
      [false, true].each { |optimize| graph.instantiate(optimize:).run }
      slow, quick = Array.new(2) { Stream.new(non_blocking: true) }
      slow.host { sleep 0.2 } if rank.zero?
      slow.all_reduce(own, buffers[3])
      quick.all_reduce(own, buffers[4]).all_reduce(own, buffers[3], op: :max)
      buffers.map { |buffer| buffer.to_a.uniq }
    RUBY
    expect(found).to all(eq(([[ranks.sum * rank_count]] * 3) + ([[ranks.sum]] * 2)))
  end

  it "keep that order when one rank's first waits for a node that was added later" do
    found = on_ranks(<<~RUBY)
      graph, x, y = Graph.new, ints(1), ints(100)
      first, = [x, y].map { |buffer| graph.add_all_reduce(own, buffer) }
      graph.add_edge(graph.add_memset(ints(0)), first) if rank.zero?
      graph.instantiate.run && [x[0], y[0]]
    RUBY
    expect(found).to all(eq([rank_count, 100 * rank_count]))
  end

  it "follow a change that only one rank makes to its executable" do
    found = on_ranks(<<~RUBY)
      x, y, z = ints(1), ints(10), ints(100)
      executable = Graph.capture { |s| s.all_reduce(own, x, label: :sum) }.instantiate
      executable.rebind(x => y) if rank.zero?
      executable.run
      executable.update_node(:sum, buffer: z, op: :max).run
      [x[0], y[0], z[0]]
    RUBY
    expect(found).to eq(ranks.map { |rank| rank.zero? ? [1, 9 + rank_count, 100] : [9 + rank_count, 10, 100] })
  end

  it "replay after the communicator and the graph have been destroyed, and more often than a stream has room for" do
    found = on_ranks(<<~RUBY)
      count, total = ints(0), ints(0)
      graph = Graph.capture { |s| add(s, count, 1) && s.all_reduce(own, count, to: total) }
      executable = graph.instantiate
      [own, graph].each(&:destroy!)
      GC.start
      executable.run(times: 150)
      [total[0], executable.profile(runs: 2).by(:type).keys.sort, total[0] > 150 * size]
    RUBY
    expect(found).to all(match([150 * rank_count, contain_exactly(:collective, :kernel), true]))
  end
end
