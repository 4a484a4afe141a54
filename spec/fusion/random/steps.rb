# frozen_string_literal: true

module RandomFusion
  # A part of the buffer at the index `buffer`. It may be given as wrapped memory.
  View = Struct.new(:buffer, :offset, :extent, :wrapped) do
    def overlaps?(other)
      buffer == other.buffer && offset < other.offset + other.extent && other.offset < offset + extent
    end

    def starts_with?(other) = [buffer, offset] == [other.buffer, other.offset]

    def moved(indices) = View.new(indices.fetch(buffer, buffer), offset, extent, wrapped)

    def of(buffers)
      slice = buffers[buffer].slice(offset, extent)
      wrapped ? CudaGraph::Buffer.wrap(slice.address, extent, dtype: slice.dtype, owner: slice) : slice
    end

    def to_s = "#{"wrapped " if wrapped}b#{buffer}[#{offset}, #{extent}]"
  end

  # In each kind of step, the last of `views` is written.
  Launch = Struct.new(:views, :entry, :scalars, :shape) do
    def race_free? = !views[0].overlaps?(views[1]) || (entry.recipe.in_place? && views[0].starts_with?(views[1]))

    def contained? = entry.recipe.contained?

    def arguments(buffers, counts)
      fields = { **scalars, from: views[0].of(buffers), into: views[1].of(buffers), counts: }
      entry.recipe.struct? ? [fields] : fields.values
    end

    def record(stream, buffers, counts, label)
      stream.launch(entry.kernel, *arguments(buffers, counts), **shape, label:)
    end

    def params? = scalars.values.any?(CudaGraph::Param)

    def to_s = "launch #{views.join(" -> ")} #{scalars} #{shape}\n#{entry.recipe.source}"
  end

  Copy = Struct.new(:views) do
    def race_free? = !views[0].overlaps?(views[1])

    def contained? = true

    def record(stream, buffers, _counts, label)
      stream.memcpy(from: views[0].of(buffers), to: views[1].of(buffers), label:)
    end

    def to_s = "memcpy #{views.join(" -> ")}"
  end

  Fill = Struct.new(:views, :value) do
    def race_free? = true

    def contained? = true

    def record(stream, buffers, _counts, label) = stream.memset(views[0].of(buffers), value, label:)

    def to_s = "memset #{views[0]} #{value}"
  end

  # Makes the random steps of one program. Most are alike in size and block, as in real work, so that many can be fused.
  class Steps
    SIZES = { small: [[1, 1], [5, 3], [8, 4], [16, 8], [16, 16], [20, 13], [32, 16], [33, 21], [64, 16]],
              medium: [[48, 32], [50, 41], [64, 40]], large: [[96, 96], [130, 77]] }.freeze
    BUFFERS = 4
    MARGIN = 64

    def initialize(random, pool, scale, may_wrap:)
      @random = random
      @pool = pool
      @size = pick(SIZES.fetch(scale))
      @blocks = scale == :small ? Shape::BLOCKS : [96, 128, 256, 256]
      @block = pick(@blocks)
      @has_params, @has_wrapped, @has_offsets = [2, 6, 3].map { |one_in| chance(one_in) }
      @has_wrapped &&= may_wrap
      @last = 0
    end

    def count = @size.inject(:*)

    # Of each buffer.
    def length = ((count + Recipe::SLACK) * 2 * @pool.family.types.values.max) + MARGIN

    def next
      loop do
        step = send(pick([*[:launch] * 10, :copy, :fill]))
        return step.tap { @last = step.views.last.buffer } if step.race_free?
      end
    end

    def launch
      entry = pick(@pool.entries)
      w, h = chance(8) ? [@size[0], @random.rand(1..@size[1])] : @size
      scalars = { n: w * h, w:, h:, shift: scalar(:shift, 0, 4), salt: scalar(:salt, 1, 100) }
      Launch.new(operands(entry.recipe, w * h), entry, scalars, shape(entry.recipe, scalars))
    end

    private

    def pick(choices) = choices.sample(random: @random)

    def chance(one_in) = @random.rand(one_in).zero?

    def scalar(name, default, limit) = @has_params && chance(2) ? CudaGraph.param(name, default) : @random.rand(limit)

    def copy = pick([count, (count + 1) / 2]).then { |length| Copy.new([view(length, index: @last), view(length)]) }

    def fill = Fill.new([view(pick([count, count + 3, 1]))], @pool.family.dtype == :float64 ? 0 : @random.rand(3))

    def operands(recipe, n)
      from, to = recipe.extents(n)
      input = view(from, recipe.width.ceil, index: chance(4) ? @random.rand(BUFFERS) : @last)
      [input, recipe.in_place? && chance(2) ? input : view(to, recipe.width.ceil)]
    end

    def view(count, alignment = 1, index: @random.rand(BUFFERS))
      offset = @has_offsets ? pick([0, 0, 1, 2, 4, 32, length - count]) / alignment * alignment : 0
      View.new(index, offset, count, @has_wrapped && chance(4))
    end

    def shape(recipe, scalars)
      shape = Shape.new(@random, scalars[:w], scalars[:h], chance(4) ? pick(@blocks) : @block).send(recipe.launch)
      shape[:shared_memory] = shape[:block] * 8 if recipe.dynamic?
      @has_params && scalars[:n] == count ? with_param(recipe, scalars, shape) : shape
    end

    def with_param(recipe, scalars, shape)
      return shape unless %i[flat warps any].include?(recipe.launch)

      scalars[:n] = CudaGraph.param(:n, @block.even? ? count : (count + 1) / 2)
      recipe.launch == :any || chance(3) ? shape : { **shape.except(:grid), threads: scalars[:n] }
    end
  end
end
