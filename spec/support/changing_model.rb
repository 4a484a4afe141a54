# frozen_string_literal: true

require_relative "helpers"

# A description of some work that can be changed at random, applying each change to an executable too.
# `capture` always gives a fresh graph of the work as it now stands.
class ChangingModel
  include Helpers

  BUFFERS = 5
  CHANGES = %i[rebind set update_node toggle update recapture].freeze
  # `salt` is a number or a param's name, and `place` is where the kernel sits.
  Step = Struct.new(:out, :a, :b, :salt, :place, :enabled)

  def initialize(random)
    @random = random
    @params = { p: 1, q: 2 }
    @steps = Array.new(random.rand(1..6)) { random_step }
    @always = ints(1)
  end

  def buffers = Array.new(BUFFERS) { |index| CudaGraph::Buffer.from([index, index + 9], dtype: :uint32) }

  # With `resolved`, params are plain numbers and disabled steps are left out.
  def record(stream, buffers, resolved: false)
    @steps.each_with_index do |step, index|
      next if resolved && !step.enabled

      work = ->(s) { s.launch(kernel(:mix), *arguments(step, buffers, resolved), threads: 2, label: index) }
      case step.place
      when :body then stream.if_then(@always, &work)
      when :child then stream.embed(capture(&work))
      else work.call(stream)
      end
    end
  end

  def change(executable, buffers) = send(CHANGES.sample(random: @random), executable, buffers)

  private

  def pick = @random.rand(BUFFERS)

  def random_salt = [:p, :q, @random.rand(1000)].sample(random: @random)

  def random_step = Step.new(pick, pick, pick, random_salt, %i[top body child].sample(random: @random), true)

  def arguments(step, buffers, resolved)
    salt = @params.fetch(step.salt, step.salt)
    salt = CudaGraph.param(step.salt, salt) if step.salt.is_a?(Symbol) && !resolved
    [*buffers.values_at(step.out, step.a, step.b), salt]
  end

  def rebind(executable, buffers)
    used = @steps.flat_map { |step| step.to_a.first(3) }.uniq
    moves = used.sample(@random.rand(1..2), random: @random).to_h { |old| [old, pick] }
    executable.rebind(moves.to_h { |old, new| buffers.values_at(old, new) })
    @steps.product(%i[out a b]) { |step, field| step[field] = moves.fetch(step[field], step[field]) }
  end

  def set(executable, _buffers)
    names = @steps.map(&:salt).grep(Symbol) & @params.keys
    names = names.sample(1, random: @random) if @random.rand(2).zero?
    @random.rand(1..4).times do
      values = names.to_h { |name| [name, @random.rand(1000)] }
      executable.set(**values)
      @params.merge!(values)
    end
  end

  def update_node(executable, buffers)
    index = @random.rand(@steps.length)
    @steps[index].then { |step| step.out, step.b, step.salt = pick, pick, @random.rand(1000) } # rubocop:disable Style/ParallelAssignment
    executable.update_node(index.to_s, args: arguments(@steps[index], buffers, true))
  end

  def toggle(executable, _buffers)
    index = @random.rand(@steps.length)
    @steps[index].enabled ^= true
    executable.public_send(@steps[index].enabled ? :enable : :disable, index.to_s)
  end

  def update(executable, buffers)
    @steps.each { |step| step.a = pick }
    @steps.sample(random: @random).salt = random_salt
    executable.update!(capture { |stream| record(stream, buffers) })
  end

  def recapture(executable, buffers)
    @steps.length > 3 ? @steps.pop : @steps.push(random_step)
    executable.recapture { |stream| record(stream, buffers) }
  end
end
