# frozen_string_literal: true

module CudaGraph
  module Checks
    # A buffer's elements are some values.
    class HoldValues
      SHOWN = 5

      def initialize(values)
        @values = values.to_a
        @tolerance = 0
      end

      # @param tolerance [Numeric] the largest absolute difference
      def within(tolerance)
        unless tolerance.is_a?(Numeric) && tolerance >= 0
          raise ArgumentError, "within needs a number that is not negative"
        end

        @tolerance = tolerance
        self
      end

      def description = "hold #{preview(@values)}#{" within #{@tolerance}" if @tolerance.positive?}"

      def matches?(buffer)
        raise TypeError, "only a CudaGraph::Buffer holds values, not #{buffer.class}" unless buffer.is_a?(Buffer)

        @buffer = buffer
        @found = buffer.to_a
        @found.length == @values.length && differences.empty?
      end

      def failure_message = "expected #{@buffer.inspect} to #{description}, but #{mismatch}"

      def failure_message_when_negated = "expected #{@buffer.inspect} not to #{description}"

      private

      def mismatch
        if @found.length != @values.length
          return "it has #{@found.length} elements, not #{@values.length}: #{preview(@found)}"
        end

        indices = differences
        lines = indices.first(SHOWN).map { |index| "  [#{index}] is #{@found[index]}, not #{@values[index]}" }
        ["#{indices.length} of its #{@found.length} elements differ:", *lines].join("\n")
      end

      def differences
        stored = as_stored
        @found.each_index.reject do |index|
          found = @found[index]
          found == stored[index] || [found, stored[index]].all? { |value| value.to_f.nan? } ||
            (@tolerance.positive? && (found - @values[index]).abs <= @tolerance)
        end
      end

      # 0.1 matches a float32 buffer that was given 0.1.
      def as_stored
        return @values unless %i[float16 bfloat16 float32].include?(@buffer.dtype)

        Buffer.from(@values.map { |value| Float(value) }, dtype: @buffer.dtype, device: @buffer.device).to_a
      end

      def preview(values) = values.length > SHOWN ? "[#{values.first(SHOWN).join(", ")}, ...]" : values.inspect
    end
  end
end
