# frozen_string_literal: true

require_relative "pool"
require_relative "steps"

module RandomFusion
  # A random graph without races, as a plain and a fused executable on the same buffers, and random changes to both.
  class Program
    COUNT_DOWN = "__global__ void count_down(int* left) { *left -= 1; }"
    CHANGES = %i[set set set set rebind update update_node recapture toggle].freeze
    SCALES = { false => [*[:small] * 10, :medium, :medium, :large], true => %i[small small medium large] }.freeze

    attr_reader :random, :fused

    def self.count_down = @count_down ||= CudaGraph.compile(COUNT_DOWN)[:count_down]

    def initialize(seed)
      @random = Random.new(seed)
      @pool = Pool.for(seed, pick(FAMILIES.values_at(0, 0, 0, 1, 1, 1, 2, 3)))
      @has_loop, @has_scratch, @has_fork = [4, 8, 4].map { |one_in| random.rand(one_in).zero? }
      @maker = Steps.new(random, @pool, pick(SCALES[@has_loop]), may_wrap: !@has_scratch)
      @steps = Array.new(random.rand(2..(@has_loop ? 4 : 6))) { @maker.next }
      allocate
      @plain, @fused = graph.then { |it| [it.instantiate, it.instantiate(optimize: true)] }
    end

    # Runs both from the same data, and returns the places of the buffers that then differ.
    def differences
      plain, fused = [@plain, @fused].map { |executable| outcome(executable) }
      plain.each_index.reject { |index| plain[index] == fused[index] }
    end

    # Tries changes until one can be made.
    def change = loop { pick(CHANGES).then { |name| send(name) and return name } }

    def destroy! = [@plain, @fused].each(&:destroy!)

    def to_s
      header = "#{@pool.family.dtype}, #{{ loop: @has_loop, scratch: @has_scratch, fork: @is_forked }}"
      [header, *@steps, *log, @fused.optimized_graph].join("\n")
    end

    private

    def pick(choices) = choices.sample(random:)

    def log = @log ||= []

    def allocate
      @buffers = Array.new(Steps::BUFFERS) { CudaGraph::Buffer.new(@maker.length, dtype: @pool.family.dtype) }
      @counts = CudaGraph::Buffer.new(8, dtype: :uint32)
      @left = CudaGraph::Buffer.new(1, dtype: :int32)
    end

    def outcome(executable)
      @buffers.each_with_index { |buffer, index| buffer.write(@pool.data(index * 1000, buffer.length)) }
      [@counts, *@pool.states].each { |buffer| buffer.write([*1..buffer.length]) }
      executable.run(times: 2)
      [*@buffers, @counts, @left, *@pool.states].map(&:to_binary)
    end

    def graph = CudaGraph::Graph.capture { |stream| record(stream) }

    # Scratch memory stands in for the first buffer.
    def record(stream)
      return record_all(stream, @buffers) unless @has_scratch

      stream.scratch(@maker.length, dtype: @pool.family.dtype) do |scratch|
        stream.memcpy(from: @buffers[0], to: scratch)
        record_all(stream, [scratch, *@buffers.drop(1)])
      end
    end

    def record_all(stream, buffers)
      works = @steps.each_with_index.map { |step, index| ->(on) { step.record(on, buffers, @counts, "s#{index}") } }
      @is_forked = @has_fork && independent?(@steps)
      works[0, 2] = works.first(2).then { |pair| ->(on) { on.parallel(*pair) } } if @is_forked
      return works.each { |work| work[stream] } unless @has_loop

      stream.memset(@left, 2)
      stream.while_loop(@left) do |body|
        works.each { |work| work[body] }
        body.launch(Program.count_down, @left, threads: 1)
      end
    end

    def independent?(steps)
      steps.first(2).permutation.all? do |one, other|
        one.contained? && other.views.none? { |view| view.overlaps?(one.views.last) }
      end
    end

    def both(name, *arguments, **options, &block)
      log << "#{name} #{arguments.grep(String).join} #{options.slice(:n, :salt, :shift)}"
      [@plain, @fused].each { |executable| executable.public_send(name, *arguments, **options, &block) }
    end

    # Takes `steps` on, unless they would race.
    def adopt(steps) = steps.all?(&:race_free?) && (!@is_forked || independent?(steps)) && (@steps = steps)

    def replaced(index, step) = @steps.dup.tap { |steps| steps[index] = step }

    def some_launch = pick(@steps.each_index.select { |index| @steps[index].is_a?(Launch) })

    def set
      sizes = [@maker.count, random.rand(0..@maker.count), random.rand(1..@maker.count)]
      values = { n: pick(sizes), salt: random.rand(100), shift: random.rand(5) }.slice(*@plain.params.keys)
      values.any? && both(:set, **values.to_a.sample(random.rand(1..3), random:).to_h)
    end

    def rebind
      old, new = [*(@has_scratch ? 1 : 0)...Steps::BUFFERS].sample(2, random:)
      moves = pick([{ old => new }, { old => new, new => old }])
      return unless moves.keys.all? { |buffer| rebindable?(buffer) } && adopt(@steps.map { |step| moved(step, moves) })

      both(:rebind, moves.to_h { |from, to| @buffers.values_at(from, to) })
      log << moves
    end

    def rebindable?(buffer)
      uses = @steps.flat_map(&:views).select { |view| view.buffer == buffer }
      uses.any? && uses.none?(&:wrapped)
    end

    def moved(step, moves) = step.dup.tap { |copy| copy.views = step.views.map { |view| view.moved(moves) } }

    def update_node
      index = some_launch or return
      step = @maker.launch
      return if @has_scratch || step.params? || @steps[index].params? || !adopt(replaced(index, step))

      args = step.arguments(@buffers, @counts)
      both(:update_node, "s#{index}", kernel: step.entry.kernel, args:, shared_memory: 0, **step.shape)
    end

    def update
      steps = replaced(some_launch || (return nil), @maker.launch)
      (!@has_fork || independent?(steps) == @is_forked) && adopt(steps) && both(:update!, graph)
    end

    def recapture
      @steps = [*@steps, @maker.next].rotate(random.rand(2))
      both(:recapture) { |stream| record(stream) }
    end

    def toggle
      label = "s#{random.rand(@steps.length)}"
      both(:disable, label)
      random.rand(3).positive? || both(:enable, label)
    end
  end
end
