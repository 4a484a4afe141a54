# frozen_string_literal: true

module CudaGraph
  # A value that drives one if, while or switch node. Pass it to a kernel as a `cudaGraphConditionalHandle`,
  # and set it there with `cudaGraphSetConditional`.
  class Condition
    # @param default [Integer, Boolean] its value at the start of each launch
    def initialize(default: 0)
      MainRactor.check
      Native.condition_initialize(self, default)
    end

    # @return [Integer]
    def default = Native.condition_fields(self).last

    # @return [Boolean] whether both drive the same node
    def ==(other) = other.is_a?(Condition) && Native.condition_fields(self) == Native.condition_fields(other)
    alias eql? ==

    # @return [Integer]
    def hash = Native.condition_fields(self).hash

    # @return [String]
    def inspect = "#<#{self.class} default: #{default}>"

    private

    def initialize_copy(original) = Native.condition_initialize_copy(self, original)
  end
end
