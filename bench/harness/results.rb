# frozen_string_literal: true

module Bench
  # What a tournament found. A failure with no row is a contender's failure to start.
  class Results
    attr_reader :rows, :descriptions, :failures
    attr_accessor :rounds

    def initialize(rows)
      @rows = rows
      @descriptions = {}
      @failures = {}
      @turns = {}
      @rounds = 0
    end

    def row(name) = rows.find { |row| row.name == name }

    def add(name, row, samples) = (@turns[[name, row]] ||= []) << samples

    # The earlier samples go too: a contender that is sometimes wrong has no time worth reporting.
    def add_failure(name, row, message)
      @turns.delete([name, row])
      @failures[[name, row]] = message
    end

    def failed?(name, row) = @failures.key?([name, row]) || @failures.key?([name, nil])

    def median(name, row) = @turns[[name, row]]&.then { |turns| middle(turns.flatten) }

    # Each is a contender's name and a row. A shared machine flips between speeds, and two medians could fall on
    # either side of that, so this is the median of the ratios of turns taken side by side.
    def ratio(subject, other)
      pairs = turn_medians(subject).zip(turn_medians(other)).select(&:last)
      middle(pairs.map { |figure, base| figure / base }) if pairs.any?
    end

    private

    def turn_medians(cell) = @turns.fetch(cell, []).map { |samples| middle(samples) }

    def middle(figures)
      sorted = figures.sort
      (sorted[(sorted.length - 1) / 2] + sorted[sorted.length / 2]) / 2.0
    end
  end
end
