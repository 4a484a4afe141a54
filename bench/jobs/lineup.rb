# frozen_string_literal: true

require_relative "../harness/contenders"
require_relative "../harness/row"
require_relative "../harness/target"

module Bench
  # The rows and contenders of `rake bench:jobs`. A sample's count is how many of its `elements` results are right.
  #
  # - `solve_file` and `solve_poisson` solve A·x = A·1, so each element of x must be within 1e-5 of 1.
  # - `train` takes `calls` steps, and each weight must be within 1e-5 of what the same steps give in plain Ruby.
  # - `encode` runs an encoder of `nodes` layers on `buffers` tokens. Each element of the embedding must be within 1e-5
  #   of what the same contender gives with no graph and no compiler.
  # - `optimize_first` and `optimize_cached` instantiate that encoder or, with no `buffers`, a chain of `nodes` kernels.
  module Lineup
    SOLVES = Row::Table.new("Milliseconds for each solve", 1e6)
    STEPS = Row::Table.new("Microseconds for each step", 1e3)
    SENTENCES = Row::Table.new("Microseconds for each sentence", 1e3)
    OPTIMIZING = Row::Table.new("Milliseconds to optimize", 1e6)

    ENCODER = { nodes: 6, elements: 384 }.freeze
    ENCODINGS = [16, 128].map do |tokens|
      Row.new(:"encoder_#{tokens}", "the encoder, #{tokens} tokens",
              job: :encode, calls: 10, buffers: tokens, table: SENTENCES, **ENCODER)
    end.freeze

    JOBS = [
      Row.new(:bus, "1138_bus", job: :solve_file, elements: 1138, table: SOLVES, turn: Row::LONG_SAMPLES),
      Row.new(:poisson_10K, "Poisson, 10,000 rows",
              job: :solve_poisson, elements: 10_000, table: SOLVES, turn: Row::LONG_SAMPLES),
      Row.new(:poisson, "Poisson, 1,000,000 rows",
              job: :solve_poisson, elements: 1_000_000, table: SOLVES, turn: Row::Turn.new(0, 1, 1)),
      Row.new(:train, "training, 300 steps and one wait", calls: 300, elements: 49, table: STEPS,
                                                          turn: Row::LONG_SAMPLES),
      *ENCODINGS
    ].freeze

    # A sample takes seconds to set up, so there is one.
    INSTANTIATIONS = { encoder: { buffers: 16, **ENCODER }, chain: { nodes: 100, buffers: 0, elements: 16 << 10 } }
                     .flat_map do |work, sizes|
      { first: "with an empty cache", cached: "cached, beyond a plain instantiation" }.map do |time, title|
        Row.new(:"#{time}_#{work}", "the #{work}, #{title}",
                job: :"optimize_#{time}", table: OPTIMIZING, turn: Row::Turn.new(0, 1, 1, 1), **sizes)
      end
    end.freeze

    ROWS = [*JOBS, *INSTANTIATIONS].freeze

    PLAIN = "one graph"
    TORCH = "torch.compile"
    WAYS = { "kernel by kernel" => "kernels", PLAIN => "graph", Contenders::UNFUSED => "unfused",
             Contenders::OPTIMIZED => "optimize" }.freeze

    # How many times faster than the same capture, unoptimized.
    SPEED_UPS = { bus: 1.9, poisson_10K: 1.4, encoder_16: 1.3, encoder_128: 1.2 }.freeze
    MILLISECONDS = { optimize_first: 500, optimize_cached: 50 }.freeze

    subject = Contenders::OPTIMIZED
    TARGETS = [
      *SPEED_UPS.map { |row, factor| Target.times_faster(row, factor, subject:, rival: PLAIN) },
      *ENCODINGS.map { |row| Target.faster_than(row.name, [TORCH], subject:) },
      *JOBS.map { |row| Target.no_slower(row.name, [PLAIN, Contenders::UNFUSED], subject:) },
      *INSTANTIATIONS.map { |row| Target.under(row.name, MILLISECONDS.fetch(row.job), subject:) }
    ].freeze

    # The workers are told their rows at the start, so that they all build their matrices at the same time.
    def self.contenders(rows, matrix)
      return [] if rows.empty?

      arguments = [matrix, *rows.map { |row| row.request(0) }]
      ours = WAYS.map do |name, way|
        Worker.new(name, answer_seconds: 20) { [RbConfig.ruby, File.join(__dir__, "worker.rb"), way, *arguments] }
      end
      encoders = rows.select { |row| row.job == :encode }.map do |row|
        Worker.new(TORCH, row:, start_seconds: 70) { python("torch_encoder.py", row.request(0)) }
      end
      [*ours, Worker.new("CuPy cg") { python("cupy_cg.py", *arguments) }, *encoders]
    end

    def self.python(script, *arguments) = [Contenders.interpreter, File.join(__dir__, script), *arguments]
  end
end
