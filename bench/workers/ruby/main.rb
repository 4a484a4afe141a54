# frozen_string_literal: true

# This gem's worker; harness/rows.rb describes the jobs.
# Given "optimize" or "unfused", it does only those where that matters.

$LOAD_PATH.unshift(File.expand_path("../../../lib", __dir__))
require_relative "attention"
require_relative "chains"
require_relative "jobs"
require_relative "neighbours"
require_relative "round_trip"
require_relative "steps"

options = Bench::OPTIONS.fetch(ARGV.first, {})
benches = [Bench::Chains, Bench::Steps, Bench::Neighbours].map { |kind| kind.new(**options) }
if options.any?
  description = "cuda_graph with instantiate(#{options.map { |pair| pair.join(": ") }.join(", ")})"
else
  benches = [Bench::Jobs.new, *benches, Bench::RoundTrip.new, Bench::Attention.new]
  description = "#{CudaGraph::VERSION}, Ruby #{RUBY_VERSION}, back end #{CudaGraph.backend}"
end
Bench::Server.serve(description) { |request| benches.lazy.filter_map { |bench| bench.sample(request) }.first }
