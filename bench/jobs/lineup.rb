# frozen_string_literal: true

require_relative "../harness/contenders"
require_relative "../harness/row"

module Bench
  # The rows and contenders of `rake bench:jobs`. A sample's count is how many of its `elements` results are right.
  #
  # - `solve_file` and `solve_poisson` solve A·x = A·1, so each element of x must be within 1e-5 of 1.
  # - `train` takes `calls` steps, and each weight must be within 1e-5 of what the same steps give in plain Ruby.
  module Lineup
    SOLVES = Row::Table.new("Milliseconds for each solve", 1e6)
    STEPS = Row::Table.new("Microseconds for each step", 1e3)

    ROWS = [
      Row.new(:bus, "1138_bus", job: :solve_file, elements: 1138, table: SOLVES, turn: Row::LONG_SAMPLES),
      Row.new(:poisson, "Poisson, 1,000,000 rows",
              job: :solve_poisson, elements: 1_000_000, table: SOLVES, turn: Row::Turn.new(0, 1, 1)),
      Row.new(:train, "training, 300 steps and one wait", calls: 300, elements: 49, table: STEPS,
                                                          turn: Row::LONG_SAMPLES)
    ].freeze

    # The workers are told their rows at the start, so that they all build their matrices at the same time.
    def self.contenders(rows, matrix)
      arguments = [matrix, *rows.map { |row| row.request(0) }]
      ways = { "kernel by kernel" => "kernels", "one graph" => "graph", Contenders::OPTIMIZED => "optimize" }
      ours = ways.map do |name, way|
        Worker.new(name) { [RbConfig.ruby, File.join(__dir__, "worker.rb"), way, *arguments] }
      end
      ours << Worker.new("CuPy cg") { [Contenders.interpreter, File.join(__dir__, "cupy_cg.py"), *arguments] }
    end
  end
end
