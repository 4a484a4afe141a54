# frozen_string_literal: true

module CudaGraph
  class Stream
    # The verbs that stand for one piece of work.
    module Verbs
      # Copies between buffers of one length and dtype.
      # @param from [Buffer, Array, String] host data is copied as it is at this call
      # @return [Node, self]
      def memcpy(from:, to:, label: nil)
        Native.add_work(@state.sink, label, :memcpy, { from: HostData.copy_source(from, to), to: })
      end

      # Sets every element.
      # @return [Node, self]
      def memset(buffer, value = 0, label: nil) = Native.add_work(@state.sink, label, :memset, { buffer:, value: })

      # Sets `c` to `alpha * a * b + beta * c`. The matrices are row-major, and of one float dtype.
      # @param a [Buffer] m × k, or k × m with `transpose_a`
      # @param b [Buffer] k × n, or n × k with `transpose_b`
      # @param c [Buffer] m × n; it must not overlap `a` or `b`
      # @param alpha [Numeric, Param]
      # @param beta [Numeric, Param] with 0, `c` is not read
      # @return [Node, self]
      def gemm(a, b, c, m:, n:, k:, alpha: 1, beta: 0, transpose_a: false, transpose_b: false, label: nil)
        keywords = { a:, b:, c:, m:, n:, k:, alpha:, beta:, transpose_a:, transpose_b: }
        Native.add_work(@state.sink, label, :gemm, keywords)
      end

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
