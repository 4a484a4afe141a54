#!/usr/bin/env ruby
# frozen_string_literal: true

# Times the examples and an encoder as graphs and kernel by kernel, beside CuPy's solver and PyTorch's encoder,
# and then the jobs of a service.
# Run it as `rake bench:jobs`. docs/performance.md describes the method and the settings.

$LOAD_PATH.unshift(File.expand_path("../../lib", __dir__))
require "tmpdir"
require_relative "../harness/command"
require_relative "lineup"
require_relative "service/lineup"

command = Bench::Command.new("rake bench:jobs")
matrix = File.join(ENV.fetch("CUDA_GRAPH_MATRICES", "."), "1138_bus.mtx")
rows = command.rows(Bench::Lineup::ROWS + Bench::Service::ROWS).dup
if !File.file?(matrix) && rows.reject! { |row| row.job == :solve_file }
  warn "Leaving out 1138_bus: set CUDA_GRAPH_MATRICES to the folder that holds 1138_bus.mtx"
end
succeeded = Dir.mktmpdir("cuda_graph_bench") do |folder|
  contenders = Bench::Lineup.contenders(rows & Bench::Lineup::ROWS, matrix) +
               Bench::Service.contenders(rows & Bench::Service::ROWS, folder)
  command.run(rows, contenders, seconds: 90, targets: Bench::Lineup::TARGETS + Bench::Service::TARGETS)
end
exit succeeded
