# frozen_string_literal: true

require_relative "markdown"

module Bench
  # The results as Markdown. The baseline of a table's ratios is the first contender with a figure in it.
  class Report
    WORDS = { true => "met", false => "MISSED", nil => "not measured" }.freeze

    def initialize(results, targets = [])
      @results = results
      @targets = targets.select { |target| results.row(target.row) }
      @names = results.descriptions.keys
    end

    def to_s
      tables = @results.rows.group_by(&:table).flat_map { |table, rows| [figures(table, rows), ratios(rows)] }
      [contenders, sampling, *tables, verdicts, *failures].compact.join("\n\n")
    end

    private

    def contenders = @results.descriptions.map { |name, description| "- #{name}: #{description}" }.join("\n")

    def sampling = "Medians over #{@results.rounds} interleaved rounds. A dash is an operation that is not available."

    def figures(table, rows)
      tabulate("#{table.caption}:", rows, @names) do |name, row|
        @results.failed?(name, row) ? "failed" : number(@results.median(name, row))
      end
    end

    def ratios(rows)
      baseline, *others = @names.select { |name| rows.any? { |row| @results.median(name, row) } }
      tabulate("Ratios to #{baseline}; lower is better:", rows, others) do |name, row|
        number(@results.ratio([name, row], [baseline, row]))
      end
    end

    def verdicts
      return if @targets.empty?

      lines = @targets.map do |target|
        verdict = target.verdict(@results)
        [target.row.to_s, target.wanted, verdict.measured, WORDS.fetch(verdict.met)]
      end
      counts = lines.map(&:last).tally.map { |word, count| "#{count} #{word.downcase}" }
      "Targets: #{counts.join(", ")}.\n\n#{Markdown.table([%w[row target measured verdict], *lines], words: 4)}"
    end

    def failures
      @results.failures.map do |(name, row), message|
        "#{name} failed #{row ? "at #{row.name}" : "to start"}:\n#{message.gsub(/^/, "    ")}"
      end
    end

    # Leaves out the contenders that have nothing to show, and is nil if none has.
    def tabulate(caption, rows, names)
      columns = names.map { |name| [name, *rows.map { |row| yield(name, row) }] }
      columns.reject! { |_name, *cells| cells.all?("-") }
      return if columns.empty?

      labels = [["row", *rows.map { |row| row.name.to_s }], ["", *rows.map(&:title)]]
      "#{caption}\n\n#{Markdown.table((labels + columns).transpose, words: 2)}"
    end

    def number(value) = value&.then { format(value < 100 ? "%.2f" : "%.0f", value) } || "-"
  end
end
