# frozen_string_literal: true

# This gem's worker; harness/rows.rb describes the jobs. Given "optimize", it does only those where that matters.

$LOAD_PATH.unshift(File.expand_path("../../../lib", __dir__))
require_relative "attention"
require_relative "chains"
require_relative "jobs"
require_relative "round_trip"

if ARGV == ["optimize"]
  benches = [Bench::Chains.new(optimize: true)]
  description = "cuda_graph with instantiate(optimize: true)"
else
  benches = [Bench::Jobs.new, Bench::Chains.new, Bench::RoundTrip.new, Bench::Attention.new]
  description = "#{CudaGraph::VERSION}, Ruby #{RUBY_VERSION}, back end #{CudaGraph.backend}"
end
Bench::Server.serve(description) { |request| benches.lazy.filter_map { |bench| bench.sample(request) }.first }
