# frozen_string_literal: true

module CudaGraph
  class Stream
    # The verbs for work that a block or another graph supplies. The rest are in work/.
    module Verbs
      # Lets another library queue work here, and keeps `buffers` alive for that work. The stream's context is current
      # during the block. If the block is left early in a capture, what it queued is not in the graph.
      # @param buffers [Array<Buffer>]
      # @yieldparam handle [Integer] the `CUstream`
      # @return [Node, self]
      # @raise [UnsupportedError] on the simulator
      def foreign(*buffers, label: nil, &block)
        raise ArgumentError, "foreign needs a block" unless block

        sink = @state.sink
        held = Native.foreign_buffers(self, buffers.flatten)
        sink.equal?(self) ? queue_foreign(held, &block) : record_foreign(sink, held, label, &block)
      end

      # Runs the block, on another thread, when the device gets here. It can use {PinnedBuffer}s but not the device.
      # If it raises, the next wait does.
      # @return [Node, self]
      def host(label: nil, &block) = Native.add_host(@state.sink, label, block)

      # Runs a copy of `graph` as it is now.
      # @return [Node, self]
      def embed(graph, label: nil)
        sink = @state.sink
        return Native.add_child(sink, label, graph) unless sink.equal?(self)

        # A copy, so that the user's graph does not count as instantiated.
        executable = device.use { GraphExecutable.new(graph.is_a?(Graph) ? graph.dup : graph) }
        executable.launch(stream: self)
        self
      ensure
        executable&.destroy!
      end

      private

      def queue_foreign(held, &)
        address = @state.share
        Native.foreign_yield(self, &)
        self
      ensure
        Native.add_foreign(self, nil, held) if address
        held.each(&:destroy!)
      end

      def record_foreign(cursor, held, label, &)
        @state.share
        Native.foreign_flush(cursor)
        is_begun = true
        Native.foreign_yield(self, &)
        Native.add_foreign(cursor, label, held)
      ensure
        Interrupts.completing { Native.foreign_discard(cursor) if is_begun }
        held.each(&:destroy!)
      end
    end
    private_constant :Verbs
  end
end
