# frozen_string_literal: true

require "cuda_graph"
require_relative "report"
require_relative "tournament"

module Bench
  # What `rake bench` and `rake bench:jobs` share: the settings in the environment, the heading and the exit status.
  class Command
    def initialize(task)
      @task = task
    end

    def rows(all) = choose(all, "BENCH_ROWS")

    # Missing a target is a finding. Only a contender that breaks is a failure.
    def run(rows, contenders, seconds:, heats: 1, targets: [])
      tournament = Tournament.new(choose(contenders, "BENCH_CONTENDERS"), rows:, heats:, seconds: budget(seconds))
      puts heading, ""
      results = tournament.run
      puts Report.new(results, targets)
      results.failures.empty?
    end

    private

    def budget(default)
      text = ENV.fetch("BENCH_SECONDS", default.to_s)
      Float(text, exception: false) || abort("BENCH_SECONDS must be a number, not #{text.inspect}")
    end

    def heading
      unless CudaGraph::Device.available?
        abort "#{@task} needs an NVIDIA GPU and the :cuda back end; times on the simulator would mean nothing"
      end

      driver = Subprocess.first_line(%w[nvidia-smi --query-gpu=driver_version --format=csv,noheader])
      "#{CudaGraph::Device.default.name}, driver #{driver || "unknown"}"
    end

    def choose(all, variable)
      patterns = ENV.fetch(variable, "").split(",").map(&:strip)
      return all if patterns.empty?

      chosen = patterns.flat_map do |pattern|
        matches = all.select { |item| File.fnmatch?(pattern, item.name.to_s, File::FNM_CASEFOLD) }
        matches.any? ? matches : abort("#{variable}: #{pattern} matches none of #{all.map(&:name).uniq.join(", ")}")
      end
      all & chosen
    end
  end
end
