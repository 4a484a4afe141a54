# frozen_string_literal: true

# Extends one graph on one stream again and again, never finishing, and reports what is left of that.
class Leaving
  include Prelude

  # Each abandoned capture's host block holds one.
  Marker = Class.new
  Left = Class.new(StandardError)

  PLACES = {
    top: ->(_, _, escape) { escape.call },
    body: ->(stream, x, escape) { stream.while_loop(x) { |outer| outer.if_then(x) { escape.call } } },
    branch: ->(stream, x, escape) { stream.parallel(->(first) { first.memset(x) }, escape, ->(_) { abort "went on" }) },
    all: lambda do |stream, x, escape|
      stream.scratch(4) { stream.parallel(-> {}, ->(branch) { branch.switch(x, -> {}, escape) }) }
    end
  }.freeze

  # The block adds work of its own, at the start and again just before the escape.
  def initialize(&more)
    @more = more
    @x = ints(0)
    @stream = CudaGraph::Stream.new
    @graph = CudaGraph::Graph.capture { |stream| append(stream, 1) }
    @free = free_memory
  end

  def repeatedly(way, times)
    leave = method(:"by_#{way.downcase.delete_prefix("thread#")}")
    report(elsewhere { PLACES.values.sum { |place| times.times.count { leave.call(place) == :left } } })
  end

  # Ruby takes an interrupt when a method or a block returns. This sends one at the first return, then at the second...
  def at_every_point
    report(elsewhere { (1..).find { |point| !interrupted_at?(point) } })
  end

  private

  def append(stream, digit) = stream.launch(kernel(:append), @x, digit, threads: 1)

  def free_memory = CudaGraph::Device.current.synchronize.free_memory

  def attempt(place, &escape)
    marker = Marker.new
    @graph.capture(stream: @stream, after: @graph[0]) do |stream|
      stream.host { marker }
      stream.memset(CudaGraph::Buffer.new(64 << 10))
      @more&.call(stream, @x)
      place.call(stream, @x, proc { @more&.call(CudaGraph::Stream.current, @x).then { escape.call } })
    end
  end

  def by_raise(place)
    attempt(place) { raise Left }
  rescue Left
    :left
  end

  def by_throw(place) = catch(:out) { attempt(place) { throw :out, :left } }

  def by_break(place) = attempt(place) { break :left }

  def by_return(place) = attempt(place) { return :left }

  def by_timeout(place)
    Timeout.timeout(0.001) { attempt(place) { sleep } }
  rescue Timeout::Error
    :left
  end

  def by_kill(place)
    inside = Queue.new
    thread = Thread.new { attempt(place) { inside.close && sleep } }
    inside.pop
    :left unless thread.kill.value
  end

  # The capture's block always raises in the end, so the points include all those of cleaning up.
  def interrupted_at?(point)
    thread = Thread.current
    trace = TracePoint.new(:return, :b_return, :c_return) do |event|
      # Ruby itself cannot be interrupted while it prepares an exception.
      next if event.self.is_a?(Exception)

      thread.raise(Interrupt) if Thread.current.equal?(thread) && (point -= 1).zero?
    end
    begin
      trace.enable { attempt(PLACES.fetch(:all)) { raise Left } }
    rescue Left, Interrupt
      abort "an interrupt left the stream capturing" if @stream.capturing?
    end
    !point.positive?
  end

  def report(left)
    3.times { GC.start }
    state = { left:, leaked: ObjectSpace.each_object(Marker).count, open_scopes: CudaGraph.const_get(:Scope)::OPEN.size,
              nodes: @graph.node_count, capturing: @stream.capturing?, megabytes: (@free - free_memory) / 1e6 }
    @graph.capture(stream: @stream, after: @graph[0]) { |stream| append(stream, 2) }.instantiate.run(stream: @stream)
    state.merge(result: @x[0])
  end
end
