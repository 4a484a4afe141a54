# frozen_string_literal: true

require "spec_helper"

RSpec.describe "Rectangles" do
  let(:stream) { CudaGraph::Stream.default }

  def places(rows, width, pitch, offset = 0)
    [*0...rows].product([*0...width]).map { |row, column| offset + (row * pitch) + column }
  end

  def tail(buffer, offset) = buffer.slice(offset, buffer.length - offset)

  # Odd sizes and offsets, and those that allow wider moves.
  shapes = [[5, 3, 4, 7, 0], [4, 16, 32, 48, 0], [4, 16, 32, 48, 1], [3, 6, 6, 10, 2], [3, 8, 8, 8, 0], [1, 5, 9, 9, 3]]

  %i[uint8 float16 int32 float64].product([CudaGraph::Buffer, CudaGraph::PinnedBuffer]) do |dtype, source|
    [CudaGraph::Buffer, CudaGraph::PinnedBuffer].each do |target|
      it "of #{dtype} are copied from a #{source} to a #{target}, queued and replayed" do
        shapes.each do |rows, width, from_pitch, to_pitch, offset|
          from = source.from([*1..200], dtype:)
          queued, replayed = Array.new(2) { target.new(200, dtype:) }
          stream.memcpy(from: tail(from, offset), to: queued, rows:, width:, from_pitch:, to_pitch:)
          replay { |s| s.memcpy(from: tail(from, offset), to: replayed, rows:, width:, from_pitch:, to_pitch:) }

          copied = places(rows, width, to_pitch).zip(places(rows, width, from_pitch, offset + 1)).to_h
          expect([queued.to_a, replayed.to_a]).to all(eq(Array.new(200) { copied.fetch(_1, 0) }))
        end
      end
    end

    it "of #{dtype} are set in a #{source}, queued and replayed" do
      shapes.each do |rows, width, _, pitch, offset|
        queued, replayed = Array.new(2) { source.new(200, dtype:) }
        stream.memset(tail(queued, offset), 77, rows:, width:, pitch:)
        replay { |s| s.memset(tail(replayed, offset), 77, rows:, width:, pitch:) }

        set = places(rows, width, pitch, offset)
        expect([queued.to_a, replayed.to_a]).to all(eq(Array.new(200) { set.include?(_1) ? 77 : 0 }))
      end
    end
  end

  it "need no element past the end of the last row, and take host data" do
    stream.memcpy(from: [1, 2, 3, 4], to: to = ints(0, 0, 0, 0, 0), rows: 2, width: 2, to_pitch: 3)
    expect(to.to_a).to eq([1, 2, 0, 3, 4])
  end

  it "are one node, which tells and shows what it was given" do
    graph = CudaGraph::Graph.new
    copy = graph.add_memcpy(from: ints(*1..6), to: ints(*1..8), rows: 2, width: 3, to_pitch: 5)
    fill = graph.add_memset(ints(*1..8), 9, rows: 3, width: 2, pitch: 3)
    whole = graph.add_memset(ints(1, 2))
    expect([copy, fill, whole]).to match([have_attributes(rows: 2, width: 3, from_pitch: 3, to_pitch: 5, bytesize: 24),
                                          have_attributes(rows: 3, width: 2, pitch: 3, bytesize: 24),
                                          have_attributes(rows: nil, width: nil, pitch: nil, bytesize: 8)])
    expect(graph.to_dot).to include("2x3 int32 (24 bytes), from_pitch 3, to_pitch 5", "pitch 3 to 9")
  end

  it "follow set, rebind, update_node, disable and recapture" do
    from, to, other = [[*1..6], [0] * 6, [0] * 6].map { |values| ints(*values) }
    executable = capture do |s|
      s.memset(to, CudaGraph.param(:value, 7), rows: 3, width: 1, pitch: 2)
      s.memcpy(from:, to: tail(to, 1), rows: 2, width: 1, to_pitch: 2, label: :copy)
    end.instantiate
    seen = [executable.set(value: 8).run && to.to_a, executable.rebind(to => other).run && other.to_a]
    seen << (executable.update_node(:copy, width: 2, to_pitch: 3).run && other.to_a)
    seen << (executable.disable(:copy).run && other.to_a)
    executable.enable(:copy).recapture { |s| s.memset(to) && s.memcpy(from:, to:, rows: 2, width: 2, from_pitch: 4) }
    expect(seen << (executable.run && to.to_a))
      .to eq([[8, 1, 8, 2, 8, 0], [8, 1, 8, 2, 8, 0], [8, 1, 2, 2, 3, 4], [8, 1, 8, 2, 8, 4], [1, 2, 5, 6, 0, 0]])
  end

  it "become whole buffers again when an update gives nil" do
    graph = CudaGraph::Graph.new
    graph.add_memset(buffer = ints(0, 0, 0), 1, rows: 2, width: 1, pitch: 2).update(rows: nil, width: nil, pitch: nil)
    expect(graph.instantiate.run && buffer.to_a).to eq([1, 1, 1])
  end

  it "run in a loop's body, through scratch, and optimized" do
    left = ints(2)
    matrix = ints(*1..4)
    capture do |s|
      s.while_loop(left) do |body|
        body.scratch(2, dtype: :int32) do |column|
          body.memcpy(from: matrix, to: column, rows: 2, width: 1, from_pitch: 2)
          add(body, column, 10)
          body.memcpy(from: column, to: matrix, rows: 2, width: 1, to_pitch: 2)
        end
        add(body, left, -1)
      end
    end.instantiate(optimize: true).run
    expect(matrix.to_a).to eq([21, 2, 23, 4])
  end

  it "do nothing with no rows or no width" do
    buffer = ints(5)
    replay { |s| s.memset(buffer, 1, rows: 0, width: 9) && s.memcpy(from: ints(1), to: buffer, rows: 9, width: 0) }
    expect(buffer.to_a).to eq([5])
  end

  it "may interleave within one buffer, and are refused exactly when they share an element" do
    random = Random.new(3)
    verdicts = Array.new(300) do
      rows, width = Array.new(2) { random.rand(1..3) }
      from_pitch, to_pitch = Array.new(2) { width + random.rand(0..4) }
      buffer = @buffer ||= ints(*0..40)
      offset = random.rand(0..8)
      shared = places(rows, width, from_pitch).intersect?(places(rows, width, to_pitch, offset))
      CudaGraph::Graph.new.add_memcpy(from: buffer, to: tail(buffer, offset), rows:, width:, from_pitch:, to_pitch:)
      [shared, :accepted]
    rescue ArgumentError => e
      [shared, e.message[/overlap/]]
    end
    expect(verdicts.uniq).to contain_exactly([true, "overlap"], [false, :accepted])
  end

  it "race only where they share an element", :simulator do
    buffer = ints(*[0] * 8)
    graphs = [2, 1].map do |offset|
      graph = CudaGraph::Graph.new
      [buffer, tail(buffer, offset)].each { |part| graph.add_memset(part, 1, rows: 2, width: 2, pitch: 4) }
      graph
    end
    expect(graphs.first).to be_race_free
    expect(graphs.last).not_to be_race_free
  end

  it "are refused with the numbers that are wrong, before anything is queued" do
    from, to = [1, 0].map { |value| ints(*[value] * 6) }
    {
      { rows: 2 } => /both rows: and width:/, { width: 2 } => /both rows: and width:/,
      { to_pitch: 2 } => /to_pitch: needs rows: and width:/,
      { rows: 2, width: 3, from_pitch: 2 } => /from_pitch: 2 is less than width: 3/,
      { rows: 2, width: 3, to_pitch: 4 } => /need 7 elements, but that is a buffer of 6 int32/,
      { rows: 2**62, width: 2**62 } => /need \d+ elements/, { rows: -1, width: 1 } => /rows: must be within/
    }.each do |keywords, message|
      expect { stream.memcpy(from:, to:, **keywords) }.to raise_error(ArgumentError, message)
    end
    expect { stream.memset(to, 1, rows: 3, width: 1, pitch: 3) }.to raise_error(ArgumentError, /need 7 elements/)
    expect { stream.memset(to, 1, rows: 1.5, width: 1) }.to raise_error(TypeError, /rows:/)
    expect(to.to_a).to eq([0] * 6)
  end
end
