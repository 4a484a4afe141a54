# frozen_string_literal: true

RSpec.describe "Work between cards", :subprocess do
  def on_two_cards(source)
    super("here, there = [0, 1].map { Stream.new(device: _1, non_blocking: true) }\n#{source}")
  end

  it "copies on the stream of either card, and in a graph of either, whole or a rectangle" do
    expect(on_two_cards(<<~RUBY)).to eq([[[1, 2, 3, 4, 5, 6], [1, 2, 0, 0, 4, 5], [1, 2, 3, 4, 5, 6]]] * 4)
      from = ints(1, 2, 3, 4, 5, 6)
      [here, there].product([false, true]).map do |stream, is_captured|
        whole, part = Array.new(2) { Buffer.new(6, dtype: :int32, device: 1) }
        pinned = PinnedBuffer.new(6, dtype: :int32)
        copies = lambda do |s|
          s.memcpy(from:, to: whole)
          s.memcpy(from:, to: part, rows: 2, width: 2, from_pitch: 3, to_pitch: 4)
          s.memcpy(from: whole, to: pinned)
        end
        is_captured ? Graph.capture(stream:, &copies).instantiate.launch(stream:) : copies.call(stream)
        [whole, part, pinned].map(&:to_a)
      end
    RUBY
  end

  it "hands results on through an event of the other card, on a stream and at each replay" do
    expect(on_two_cards(<<~RUBY)).to eq([101, 102, 103])
      x, y, ready = ints(0), Buffer.new(1, dtype: :int32, device: 1), Event.new
      first, second = [0, 1].map { |index| Device.new(index).use { kernel(:add) } }
      produce = ->(s) { s.host { sleep 0.05 } && s.launch(first, x, 1, threads: 1) && s.record(ready, external: true) }
      consume = ->(s) { s.wait(ready, external: true) && s.memcpy(from: x, to: y) && s.launch(second, y, 100, threads: 1) }
      producer, consumer = [produce, consume].map { Graph.capture(&_1).instantiate(optimize: true) }
      produce.call(here) && consume.call(there)
      [y[0], *Array.new(2) { producer.launch(stream: here) && consumer.launch(stream: there) && y[0] }]
    RUBY
  end

  it "reads a buffer only after the other card's copy into it, even through a wrapper" do
    expect(on_two_cards(<<~RUBY)).to eq([7, 7])
      from = Buffer.from([7], dtype: :int32, device: 1)
      [false, true].map do |is_wrapped|
        x = ints(0)
        to = is_wrapped ? Buffer.wrap(x.address, 1, dtype: :int32, owner: x) : x
        there.host { sleep 0.2 }.memcpy(from:, to:)
        x[0]
      end
    RUBY
  end

  it "repoints such a copy on both cards, and keeps it between cards" do
    expect(on_two_cards(<<~RUBY)).to match([2, /cannot change from device_to_device between cards/, /cannot mix/])
      x, y, other = ints(1), *Array.new(2) { Buffer.new(1, dtype: :int32, device: 1) }
      executable = Graph.capture(stream: here) { _1.memcpy(from: x, to: y, label: :copy) }.instantiate
      executable.rebind(x => ints(2), y => other).run
      [other[0], *[-> { executable.update_node(:copy, to: ints(0)) }, -> { executable.rebind(other => ints(0)) }].map do
        _1.call rescue $!.message
      end]
    RUBY
  end

  it "recaptures a graph that has only such a copy on the card that it was captured on" do
    expect(on_two_cards(<<~RUBY)).to eq(2)
      y = Buffer.new(1, dtype: :int32, device: 1)
      executable = Graph.capture(stream: here) { _1.memcpy(from: ints(1), to: y) }.instantiate
      executable.recapture { _1.memcpy(from: ints(2), to: y) }
      executable.launch(stream: here) && y[0]
    RUBY
  end

  it "refuses such a copy in a conditional's body and in a saved graph" do
    in_body = /cannot hold a copy between cards/
    expect(on_two_cards(<<~RUBY)).to match([in_body, in_body, /is a copy between cards, which cannot be saved/])
      x, y = ints(1), Buffer.new(1, dtype: :int32, device: 1)
      body = Graph.capture { |s| s.if_then(x) { _1.memcpy(from: x, to: ints(0)) } }.nodes.first.body
      [-> { body.add_memcpy(from: x, to: y) }, -> { body.nodes.first.update(to: y) },
       -> { Graph.capture { _1.memcpy(from: x, to: y) }.save(File::NULL) }].map { refusal(&_1).message }
    RUBY
  end

  it "runs one program's worth of fused kernels, fills and products on each card" do
    expect(on_two_cards(<<~RUBY)).to eq([[[8, 8], [6.0]]] * 2)
      Device.list.first(2).map do |device|
        device.use do
          x, (a, b, c) = ints(0, 0), [2, 3, 0].map { Buffer.from([_1], dtype: :float32) }
          graph = Graph.capture { |s| s.memset(x, 5) && 3.times { add(s, x, 1) } && s.gemm(a, b, c, m: 1, n: 1, k: 1) }
          graph.instantiate(optimize: true).run
          [x.to_a, c.to_a]
        end
      end
    RUBY
  end

  it "finds the race that is left without the event, and an address of the other card", :simulator do
    expect(on_two_cards(<<~RUBY)).to match([CudaGraph::HazardError, /not in memory on device 1/])
      x, y = ints(0), Buffer.new(1, dtype: :int32, device: 1)
      add(here, x, 1)
      there.memcpy(from: x, to: y)
      [refusal { there.synchronize }.class, (Buffer.wrap(x.address, 1, dtype: :int32, owner: x, device: 1) rescue $!.message)]
    RUBY
  end
end
