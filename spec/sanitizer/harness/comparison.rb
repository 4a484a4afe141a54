# frozen_string_literal: true

require "open3"
require_relative "pair"

module Sanitizer
  # Runs the pairs under each tool of compute-sanitizer, side by side, and counts what they report by kind.
  class Comparison
    TOOLS = {
      "memcheck" => %w[--destroy-on-device-error kernel], "racecheck" => %w[--racecheck-report all], "initcheck" => [],
      "synccheck" => %w[--destroy-on-device-error kernel]
    }.freeze
    RUNNER = File.expand_path("runner.rb", __dir__)
    # A report's first line. Its others are indented further.
    REPORT = /^={9} (?!COMPUTE-SANITIZER|ERROR SUMMARY|RACECHECK SUMMARY|LEAK SUMMARY|Program hit|Target app)\S/

    Run = Struct.new(:tool, :cured, :output) do
      def finished = output.scan(/^finished (\w+)$/).flatten

      # A report belongs to the kernel that it names, or else to the pair that was running.
      def reported(names)
        output.split(/^(?=starting \w+$)/).flat_map do |section|
          reports = section.split(/(?=#{REPORT})/o).grep(REPORT)
          reports.filter_map { |report| (report.scan(/\w+/) & names).first || section[/\Astarting (\w+)/, 1] }
        end.uniq
      end
    end

    # @param seconds [Integer] how long each process may take
    def initialize(command:, seconds:)
      @command = command
      @seconds = seconds
    end

    # @param logs [String, nil] a folder for what each process printed
    def print(logs: nil)
      runs = TOOLS.keys.product([false, true]).map { |tool, cured| Thread.new { run(tool, cured) } }.map(&:value)
      runs.each { |run| File.write("#{logs}/#{run.tool}-#{run.cured ? "cures" : "bugs"}.log", run.output) } if logs
      puts table(runs), "", *runs.flat_map { |run| remarks(run) }
    end

    private

    def names = Pair.all.map { |pair| pair.name.to_s }

    def run(tool, cured)
      command = ["timeout", "--kill-after=2", @seconds.to_s, @command, "--tool", tool, "--print-limit", "0",
                 "--show-backtrace", "device", *TOOLS.fetch(tool), RbConfig.ruby, RUNNER, cured ? "cures" : "bugs"]
      Run.new(tool, cured, Open3.capture2e({ "CUDA_GRAPH_BACKEND" => "cuda" }, *command).first.scrub)
    end

    def table(runs)
      alarms, found = runs.partition(&:cured).map { |some| some.flat_map { |run| run.reported(names) } }
      rows = Pair.all.group_by(&:kind).map do |kind, pairs|
        own = pairs.map { |pair| pair.name.to_s }
        "| #{kind} | #{own.size} | #{(own & found).size} | #{(own - found).size} | #{(own & alarms).size} |"
      end
      ["| kind | pairs | found | missed | cures reported |", "|---|--:|--:|--:|--:|", *rows]
    end

    def remarks(run)
      title = "#{run.tool}, #{run.cured ? "cures" : "bugs"}"
      { "reported" => run.reported(names), "DID NOT FINISH" => names - run.finished }
        .filter_map { |what, some| "#{title}: #{what} #{some.join(" ")}" if some.any? }
    end
  end
end
