# frozen_string_literal: true

# Prints the nanoseconds of a plain and of an optimized instantiation, and how many of the latter's results are right.
# Its argument is a request: with `buffers` tokens for the encoder, or with none for a chain of element-wise kernels.

$LOAD_PATH.unshift(File.expand_path("../../lib", __dir__))
require_relative "sentence_encoding"

request = Bench::Request.parse(ARGV.first)
if request.buffers.positive?
  encoding = Bench::SentenceEncoding.new(request, kernel_by_kernel: true)
  graph = encoding.graph
  check = ->(executable) { encoding.sample(executable).last }
else
  n = request.elements
  accumulate = CudaGraph.load(File.expand_path("../workers/kernels.cu", __dir__))[:accumulate]
  ones, sums = [1, 0].map { |value| CudaGraph::Buffer.from([value] * n, dtype: :int32) }
  graph = CudaGraph::Graph.capture { |s| request.nodes.times { s.launch(accumulate, n, ones, sums, threads: n) } }
  check = ->(executable) { executable.run.then { sums.to_a.count(request.nodes) } }
end

graph.instantiate # The first in a process costs more, optimized or not.
plain = Bench::Timing.timed { graph.instantiate }
executable = nil
optimized = Bench::Timing.timed { executable = graph.instantiate(optimize: true) }
puts plain, optimized, check.call(executable)
