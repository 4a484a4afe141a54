# frozen_string_literal: true

require_relative "scope"

module CudaGraph
  # Weights in the safetensors format. Files are streamed, so the host never holds more than a few megabytes of one.
  module Safetensors
    class << self
      # Each tensor as a flat buffer. `BOOL` becomes `:uint8`.
      # @param path [String, Pathname]
      # @return [Hash{String => Buffer}] in the file's order
      # @raise [FormatError] if the file is damaged or of another kind, or has a dtype that no buffer has
      def load(path, device: nil) = Native.weights_load(File.path(path), DeviceChoice.index(device))

      # Reads only the header, and uses no device.
      # @return [Hash{String => Array<Integer>}] a scalar has the shape `[]`
      def shapes(path)
        MainRactor.check
        Native.weights_shapes(File.path(path))
      end

      # Waits for the work that uses the buffers, and writes them. The file is replaced whole or not at all.
      # @param buffers [Hash{String, Symbol => Buffer}]
      # @param shapes [Hash{String, Symbol => Array<Integer>}] a buffer that is left out has one dimension
      # @return [nil]
      def save(path, buffers, shapes: {})
        MainRactor.check
        Scope.forbid("saving buffers")
        Native.weights_save(File.path(path), buffers, shapes)
      end
    end
  end
end
