# frozen_string_literal: true

module CudaGraph
  # Shortcuts from a block to an executable.
  module GraphCapture
    class << self
      # Captures the block and instantiates it.
      # @param optimize [Boolean] as {Graph#instantiate} takes it
      # @yieldparam stream [Stream]
      # @return [GraphExecutable]
      def capture(stream: nil, optimize: false, &block)
        graph = Graph.capture(stream:, &block)
        # A graph that names no device, such as one of host blocks, is instantiated on the current one.
        DeviceChoice.with(DeviceChoice.index(stream&.device)) { graph.instantiate(optimize:) }
      end

      # Also launches it `repeat` times, and waits.
      # @yieldparam stream [Stream]
      # @return [GraphExecutable]
      def capture_and_launch(stream: nil, repeat: 1, optimize: false, &block)
        capture(stream:, optimize:, &block).run(stream:, times: repeat)
      end
    end
  end
end
