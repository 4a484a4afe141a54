# frozen_string_literal: true

# This gem's worker for one row of lineup.rb. Its arguments: the request; the contender's way, or the file of weights.

$LOAD_PATH.unshift(File.expand_path("../../../lib", __dir__))
require_relative "holding_scratch"
require_relative "loading_weights"
require_relative "serving"

request = Bench::Request.parse(ARGV[0])
job = case request.job
      when :serve, :serve_plain then Bench::Serving.new(request, copies: Integer(ARGV[1]))
      when :hold_scratch then Bench::HoldingScratch.new(request, ARGV[1])
      when :load_weights then Bench::LoadingWeights.new(ARGV[1])
      end
GC.start
Bench::Server.serve("cuda_graph #{CudaGraph::VERSION}, Ruby #{RUBY_VERSION}") { job.sample }
