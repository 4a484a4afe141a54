#!/usr/bin/env ruby
# frozen_string_literal: true

# Times this gem beside the C++ driver API, CuPy, cuda.core and PyTorch, and its fuser beside theirs.
# Run it as `rake bench`. docs/performance.md describes the method and the settings.

$LOAD_PATH.unshift(File.expand_path("../lib", __dir__))
require "tmpdir"
require_relative "harness/command"
require_relative "harness/contenders"
require_relative "harness/targets"

command = Bench::Command.new("rake bench")
rows = command.rows(Bench::Rows::ALL)
Dir.mktmpdir("cuda_graph_bench") do |folder|
  exit command.run(rows, Bench::Contenders.all(folder, rows), seconds: 120, heats: 5, targets: Bench::Targets::ALL)
end
