# frozen_string_literal: true

require_relative "plain_ruby"
require_relative "scalar_c"
require_relative "simulated"

module SimulatorBench
  # Times the contenders on one problem. They take turns, so that a busy spell on the machine slows them all.
  class Contest
    def initialize(problem)
      @contenders = {
        "scalar C" => ScalarC.new(problem), "simulator" => Simulated.new(problem, :raise),
        "sanitizer off" => Simulated.new(problem, :off), "plain Ruby" => PlainRuby.new(problem)
      }
    end

    # @return [Hash{String => Array<Float>}] each contender's times in seconds, sorted
    def run(rounds)
      # The first round warms the caches, and has the simulator decode the kernel.
      samples = Array.new(rounds + 1) { round }.drop(1)
      @contenders.keys.zip(samples.transpose.map(&:sort)).to_h
    end

    private

    def round
      times = @contenders.values.map { |contender| time(contender) }
      agreeing = @contenders.keys.group_by { |name| @contenders[name].result }.values
      raise "the answers differ: #{agreeing.map { |names| names.join(" and ") }.join(" against ")}" if agreeing.size > 1

      times
    end

    def time(contender)
      contender.reset
      start = Process.clock_gettime(Process::CLOCK_MONOTONIC)
      contender.run
      Process.clock_gettime(Process::CLOCK_MONOTONIC) - start
    end
  end
end
