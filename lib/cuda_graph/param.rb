# frozen_string_literal: true

module CudaGraph
  # A named stand-in for a scalar argument, a memset value or part of a launch's shape; see {CudaGraph.param}.
  # Outside a graph it is its default.
  class Param
    private_class_method :new

    # @return [Symbol]
    def name = Native.param_fields(self).first

    # @return [Numeric, Boolean]
    def default = Native.param_fields(self).last

    # @return [Boolean] whether both have the same name and default
    def ==(other) = other.is_a?(Param) && name == other.name && default == other.default
    alias eql? ==

    # @return [Integer]
    def hash = [Param, name].hash

    # @return [String]
    def inspect = "param(#{name.inspect}, #{default})"
    alias to_s inspect

    private

    def initialize_copy(original) = Native.param_initialize_copy(self, original)
  end
end
