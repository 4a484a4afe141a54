# frozen_string_literal: true

# Threads that use, change and destroy the same objects at random. Whatever they do, each launch that is accepted
# adds exactly 1 to `total`, and leaves the two elements of `pair` equal.
class Sharing
  include Prelude

  ACTIONS = %i[launch launch launch update recapture change read extend_graph replace_executable replace_stream
               replace_graph].freeze

  def initialize
    @total = ints(0)
    @pair = ints(0, 0)
    @stream = CudaGraph::Stream.new
    @graph = capture
    @executable = @graph.instantiate
    @launched, @torn, @errors = Array.new(3) { Queue.new }
  end

  def run(threads, turns)
    Array.new(threads) do |seed|
      Thread.new(Random.new(seed)) { |random| turns.times { act(ACTIONS.sample(random:), random) } }
    end.each(&:join)
    { total: @total[0], launched: @launched.size, torn_reads: @torn.size,
      errors: Array.new(@errors.size) { @errors.pop }.uniq }
  end

  private

  def act(action, random)
    __send__(action, random)
  rescue CudaGraph::InvalidOperationError => e
    @errors << e.message
  end

  # Gives another thread the chance to destroy the object before it is used.
  def stale(object) = object.tap { Thread.pass }

  def record(stream)
    stream.launch(kernel(:count_threads), @total, threads: 1)
    stream.host { Thread.pass }
    stream.launch(kernel(:count_threads), ints(0), threads: CudaGraph.param(:threads, 1), label: :spare)
  end

  def capture = CudaGraph::Graph.capture { |stream| record(stream) }

  def launch(random)
    stale(@executable).launch(stream: [nil, @stream].sample(random:), params: { threads: random.rand(1..32) })
    @launched << true
  end

  def update(_) = stale(@executable).update(@graph)

  def recapture(random)
    stale(@executable).recapture { |stream| record(stream) && random.rand(2).times { stream.memset(ints(0)) } }
  end

  def change(random) = stale(@executable).public_send(%i[enable disable].sample(random:), :spare).set(threads: 2)

  def read(random)
    @pair.write([random.rand(100)] * 2)
    @torn << true unless @pair.to_a.uniq.one?
    @total.to_a
  end

  # Two executables of the graph may run at once, so the new node's update is atomic.
  def extend_graph(_)
    stale(@graph).capture(stream: @stream) { |it| stale(it).launch(kernel(:count_threads), ints(0), threads: 1) }
  end

  def replace_executable(_) = @executable.tap { @executable = @graph.instantiate }.destroy!

  def replace_stream(_) = @stream.tap { @stream = CudaGraph::Stream.new }.destroy!

  def replace_graph(_) = @graph.tap { @graph = capture }.destroy!
end
