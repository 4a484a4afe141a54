# frozen_string_literal: true

require_relative "optimizing_helpers"

# Random work on a few buffers, and random changes to it. Two made with one seed do just the same, each on buffers
# of its own.
class RandomProgram
  include Helpers
  include OptimizingHelpers

  VERBS = { blend: 30, step: 30, copy: 8, fill: 2, scratch: 4, child: 4, forked: 3, body: 1, table: 1, wrapped: 1 }
          .flat_map { |verb, weight| [verb] * weight }.freeze
  CHANGES = %i[rebind set update_node toggle update recapture].freeze
  # `out` and `source` are indices of buffers.
  Item = Struct.new(:verb, :out, :source, :salt, :disabled)

  attr_reader :buffers, :executable

  def initialize(seed, width, optimize:, length:)
    @random = Random.new(seed)
    @width = width
    @buffers = Array.new(@random.rand(3..16)) { cells(width) }
    @items = Array.new(@random.rand(length)) { random_item }
    @executable = capture { |stream| record(stream) }.instantiate(optimize:)
  end

  def change = send(CHANGES.sample(random: @random))

  private

  def pick = @random.rand(@buffers.length)

  # Most work stays within a pair of buffers, which leaves some to run side by side.
  def random_item
    out = pick
    source = @random.rand(6).zero? ? pick : [out ^ 1, @buffers.length - 1].min
    Item.new(VERBS.sample(random: @random), out, source, @random.rand(100))
  end

  def record(stream)
    @bound = @buffers.dup
    @wrapped = @buffers.map { |it| CudaGraph::Buffer.wrap(it.address, @width, dtype: :uint32, owner: it) }
    @spare = cells(@width)
    @items.each_with_index do |item, index|
      send(item.verb, stream, *@buffers.values_at(item.out, item.source), item, index)
    end
    stream.launch(own(:step), @spare, 0, threads: CudaGraph.param(:threads, @width))
  end

  def blend(stream, out, source, item, label)
    stream.launch(own(:blend), out, source, item.salt, threads: @width, label:)
  end

  def step(stream, out, _source, _item, label)
    stream.launch(own(:step), out, CudaGraph.param(:salt, 1), threads: CudaGraph.param(:threads, @width), label:)
  end

  # A copy's ends may not overlap, whatever is rebound later.
  def copy(stream, out, source, *)
    half = @width / 2
    stream.memcpy(from: source.slice(0, half), to: out.slice(half, half))
  end

  def fill(stream, out, _source, item, _label) = stream.memset(out.slice(0, 1), item.salt)

  def scratch(stream, out, source, item, label)
    stream.scratch(@width, dtype: :uint32) do |scratch|
      stream.launch(own(:rotate), scratch, source, item.salt, threads: @width)
      blend(stream, out, scratch, item, nil)
    end
    label
  end

  def child(stream, *operands, _label) = stream.embed(capture { |inner| 3.times { blend(inner, *operands, nil) } })

  def forked(stream, out, source, item, _label)
    stream.parallel(->(s) { blend(s, out, source, item, nil) }, ->(s) { step(s, @spare, nil, nil, nil) })
  end

  def body(stream, *operands, _label) = stream.if_then(ints(1)) { |inner| 2.times { blend(inner, *operands, nil) } }

  def table(stream, out, source, item, _label)
    stream.launch(own(:through_table), CudaGraph::Buffer.from([out.address], dtype: :uint64), threads: 2)
    blend(stream, out, source, item, nil)
  end

  def wrapped(stream, out, source, item, _label)
    blend(stream, @wrapped[item.out], source, item, nil)
    blend(stream, out, @wrapped[item.source], item, nil)
  end

  def some(verbs) = @items.each_index.select { |index| verbs.include?(@items[index].verb) }.sample(random: @random)

  # Each buffer's uses are repointed at most once between captures, so the key is surely in use.
  def rebind
    index = some(%i[blend step])
    old = index && @bound[@items[index].out]
    return unless old

    @bound[@items[index].out] = nil
    @executable.rebind(old => @buffers[pick])
  end

  def set
    @executable.set({ salt: @random.rand(100), threads: [0, @width / 2, @width].sample(random: @random) }
                      .slice(*@executable.params.keys))
  end

  def update_node
    index = some([:blend]) or return
    @bound = []
    @executable.update_node(index.to_s, args: [@buffers[pick], @buffers[pick], 5])
  end

  def toggle
    index = some(%i[blend step]) or return
    @items[index].disabled ^= true
    @executable.public_send(@items[index].disabled ? :disable : :enable, index.to_s)
  end

  def update
    @items.sample(3, random: @random).each { |item| item.source = pick }
    @executable.update!(capture { |stream| record(stream) })
  end

  def recapture
    @items.push(random_item)
    @executable.recapture { |stream| record(stream) }
  end
end
