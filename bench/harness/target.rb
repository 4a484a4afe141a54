# frozen_string_literal: true

module Bench
  # A bound on one contender's figure for a row, against the best of some other figures.
  class Target
    # `met` is nil when a figure that could decide it is missing.
    Verdict = Struct.new(:measured, :met)

    attr_reader :row, :wanted

    class << self
      def at_most(row, limit, subject: "cuda_graph", rival: "C++")
        new(row, "at most #{limit} × #{rival}", subject, { rival => [rival, row] }) do |ratio, _|
          Verdict.new(format("%.3f ×", ratio), ratio <= limit)
        end
      end

      def times_faster(row, factor, subject:, rival:)
        new(row, "at least #{factor} times faster than #{rival}", subject, { rival => [rival, row] }) do |ratio, _|
          Verdict.new(format("%.3f times", 1 / ratio), 1 / ratio >= factor)
        end
      end

      def faster_than(row, rivals, subject: "cuda_graph")
        against_best(row, "faster than", subject, rivals) { |ratio| ratio < 1 }
      end

      def no_slower(row, rivals, subject:, noise: 1.03)
        against_best(row, "at most #{noise} ×", subject, rivals) { |ratio| ratio <= noise }
      end

      def under(row, milliseconds, subject:)
        new(row, "under #{milliseconds} ms", subject, {}) do |figure|
          Verdict.new(format("%.1f ms", figure), figure < milliseconds)
        end
      end

      def no_growth(row, from:, noise:)
        new(row, "at most #{noise} × its own #{from}", "cuda_graph", { from.to_s => ["cuda_graph", from] }) do |ratio|
          Verdict.new(format("%.3f ×", ratio), ratio <= noise)
        end
      end

      def no_objects(row)
        new(row, "no Ruby object", "cuda_graph", {}) { |count| Verdict.new(format("%g objects", count), count.zero?) }
      end

      private

      def against_best(row, words, subject, rivals)
        new(row, "#{words} #{rivals.join(", ")}", subject, rivals.to_h { [_1, [_1, row]] }) do |ratio, best|
          Verdict.new(format("%<ratio>.3f × %<best>s", ratio:, best:), yield(ratio))
        end
      end
    end

    # `against` maps a label to a contender and a row's name. The block judges the ratio to the least of those figures,
    # given with its label, or the figure itself if there is nothing to compare with.
    def initialize(row, wanted, subject, against, &judge)
      @row = row
      @wanted = wanted
      @subject = subject
      @against = against
      @judge = judge
    end

    def verdict(results)
      subject = [@subject, results.row(row)]
      ratios = @against.transform_values { |name, other| results.ratio(subject, [name, results.row(other)]) }
      label, figure = @against.empty? ? [nil, results.median(*subject)] : ratios.compact.max_by(&:last)
      verdict = figure ? @judge.call(figure, label) : Verdict.new("-", nil)
      verdict.met && ratios.value?(nil) ? Verdict.new(verdict.measured, nil) : verdict
    end
  end
end
