# frozen_string_literal: true

# This gem's worker for the jobs in lineup.rb.
# Its arguments: kernels, graph, unfused or optimize; the matrix file; the requests.

$LOAD_PATH.unshift(File.expand_path("../../lib", __dir__))
require_relative "optimizing"
require_relative "sentence_encoding"
require_relative "solving"
require_relative "training"

way, path, *requests = ARGV
options = { kernel_by_kernel: way == "kernels", **Bench::OPTIONS.fetch(way, {}) }

# An error is kept until its row's turn, so that it costs no other row.
jobs = requests.to_h do |line|
  request = Bench::Request.parse(line)
  job = case request.job
        when :solve_file then Bench::Solving.new(ConjugateGradient::MatrixMarket.read(path), **options)
        when :solve_poisson
          Bench::Solving.new(ConjugateGradient::SparseMatrix.poisson(Integer.sqrt(request.elements)), **options)
        when :train then Bench::Training.new(request.calls, **options)
        when :encode then Bench::SentenceEncoding.new(request, **options)
        else Bench::Optimizing.new(request) if way == "optimize"
        end
  [request.to_h.except(:amount), job]
rescue StandardError => e
  [request.to_h.except(:amount), e]
end
GC.start # The matrices' millions of objects would otherwise be collected during a sample.

iterations = jobs.values.grep(Bench::Solving).map(&:iterations)
Bench::Server.serve("cuda_graph #{CudaGraph::VERSION}, Ruby #{RUBY_VERSION}, iterations #{iterations}") do |request|
  job = jobs[request.to_h.except(:amount)]
  job.is_a?(Exception) ? raise(job) : job&.sample
end
