#!/usr/bin/env ruby
# frozen_string_literal: true

# Times the simulator, with every check on and with the sanitizer off, beside scalar C and plain Ruby.
# Run it as `rake bench:simulator`. CC chooses the compiler.

$LOAD_PATH.unshift(File.expand_path("../../lib", __dir__))
require_relative "contest"
require_relative "problem"

rounds = 7
CudaGraph.backend = :simulator
puts "Medians of #{rounds} interleaved rounds, with the range. The answers are compared after every round."

{ saxpy: 4 * 1024 * 1024, product: 256 }.each do |name, n|
  problem = SimulatorBench::Problem.new(name, n)
  times = SimulatorBench::Contest.new(problem).run(rounds)
  baseline = times.fetch("scalar C")[rounds / 2]
  puts "", problem
  times.each do |contender, seconds|
    low, median, high = seconds.values_at(0, rounds / 2, -1).map { |time| time * 1000 }
    puts format("  %<contender>-13s %<median>8.1f ms %<ratio>6.1f x C   (%<low>.1f to %<high>.1f ms)",
                contender:, median:, ratio: seconds[rounds / 2] / baseline, low:, high:)
  end
end
