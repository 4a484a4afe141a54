# frozen_string_literal: true

race = "race between streams"
times = ->(count) { input(32).map { |value| value * count } }
# Gives the block two streams, a lambda that queues the kernel, and then `in`, `work`, `out` and whether it is cured.
queueing = lambda do |name, expected, &block|
  by = lambda do |kernel, input, work, out, cured|
    add = ->(stream, from, to) { stream.launch(kernel, from, nil, to, threads: 32) }
    block.call(CudaGraph::Stream.new, CudaGraph::Stream.new, add, [input, work, out], cured)
  end
  pair(name, race, by:) { expected }
end

queueing.call(:consume_without_an_event, times[1]) do |a, b, add, (input, work, out), cured|
  add[a, input, work]
  a.record(done = CudaGraph::Event.new)
  b.wait(done) if cured
  add[b, work, out]
end

queueing.call(:record_before_the_producer, times[1]) do |a, b, add, (input, work, out), cured|
  a.record(done = CudaGraph::Event.new)
  add[a, input, work]
  a.record(done) if cured
  add[b.wait(done), work, out]
end

queueing.call(:wait_on_the_wrong_stream, times[2]) do |a, b, add, (input, _, out), cured|
  add[a, input, out]
  (cured ? a : b).synchronize
  add[b, input, out]
end

queueing.call(:refill_a_buffer_in_use, times[1]) do |copier, worker, add, (input, work, out), cured|
  copier.memcpy(from: input, to: work.slice(0, 1024)).record(filled = CudaGraph::Event.new)
  add[worker.wait(filled), work, out].record(used = CudaGraph::Event.new)
  copier.wait(used) if cured
  copier.memset(work, 7)
end

queueing.call(:clear_on_the_default_stream, times[1]) do |a, _, add, (input, _, out), cured|
  (cured ? a : CudaGraph::Stream.default).memset(out)
  add[a, input, out]
end

queueing.call(:share_a_buffer_between_executables, times[2]) do |a, b, add, (input, _, out), cured|
  graph = CudaGraph::Graph.capture { |stream| add[stream, input, out] }
  first = graph.instantiate
  first.launch(stream: a)
  (cured ? first : graph.instantiate).launch(stream: b)
end

queueing.call(:read_another_buffer, times[2]) do |a, b, add, (input, work, out), cured|
  add[a, input, out]
  (cured ? input : work).to_a
  add[b, input, out]
end

queueing.call(:bypass_the_null_stream, times[2]) do |_, _, add, (input, _, out), cured|
  add[CudaGraph::Stream.wrap(0), input, out]
  add[CudaGraph::Stream.new(non_blocking: !cured), input, out]
end

queueing.call(:overlap_chunks, times[1] * 2) do |a, b, add, (input, _, out), cured|
  add[a, input, out.slice(0, 32)]
  add[b, input, out.slice(cured ? 32 : 31, 32)]
end
