# frozen_string_literal: true

module CudaGraph
  class Graph
    # Explicit building. Each `add_*` method takes what the {Stream}'s verb does, and `after:`, a node or
    # nodes to depend on. Each returns the new {Node}.
    module Building
      # @see Stream#host
      def add_host(after: nil, label: nil, &block) = Native.add_host([self, after], label, block)

      # @see Stream#embed
      def add_child(graph, after: nil, label: nil) = Native.add_child([self, after], label, graph)

      # A node that only orders others.
      def add_empty(after: nil, label: nil) = Native.add_empty([self, after], label)

      # Fill its {Node#bodies} afterwards.
      # @param otherwise [Boolean] whether it has an else body
      def add_if(condition, otherwise: false, after: nil, label: nil, &block)
        unless [true, false, nil].include?(otherwise)
          raise TypeError, "otherwise: must be true or false here; fill node.bodies[1] afterwards"
        end

        check_no_block(block)
        Native.add_if([self, after], label, condition, otherwise)
      end

      # Fill its {Node#body} afterwards.
      def add_while(condition, after: nil, label: nil, &block)
        check_no_block(block)
        Native.add_while([self, after], label, condition)
      end

      # Fill its {Node#bodies} afterwards.
      def add_switch(condition, count, after: nil, label: nil, &block)
        check_no_block(block)
        Native.add_switch([self, after], label, condition, count)
      end

      # Begins the life of the scratch buffer {Node#buffer}. Every node that uses it must come after this one.
      # @see Stream#scratch
      def add_alloc(length, dtype: :uint8, after: nil, label: nil, device: nil)
        Native.add_alloc([self, after], label, length, dtype, DeviceChoice.index(device || Native.graph_device(self)))
      end

      # Ends the life of a scratch buffer, so that later ones can reuse its memory. It must come after every use.
      # @param buffer [Buffer, Node] the buffer, or its alloc node
      def add_free(buffer, after: nil, label: nil)
        buffer = self[buffer] || buffer if buffer.is_a?(Symbol) || buffer.is_a?(String)
        Native.add_free([self, after], label, buffer.is_a?(Node) ? buffer.buffer : buffer)
      end

      # A node that records `event` at each replay.
      def add_event_record(event, after: nil, label: nil)
        Native.add_work([self, after], label, :event_record, event).tap { event.__send__(:checkpoint=, nil) }
      end

      # A node that waits for `event` at each replay.
      def add_event_wait(event, after: nil, label: nil)
        Native.add_work([self, after], label, :event_wait, event)
      end

      # Makes `to` depend on `from`.
      # @return [self]
      # @raise [ArgumentError] if the edge is already there or would close a cycle
      def add_edge(from, to)
        Native.graph_add_edge(self, from, to)
        self
      end

      # @return [self]
      def remove_edge(from, to)
        Native.graph_remove_edge(self, from, to)
        self
      end

      # Removes a node and its edges. What it ordered is no longer ordered.
      # @return [self]
      def remove(node)
        Native.graph_remove(self, node)
        self
      end

      private

      def check_no_block(block)
        return unless block

        raise ArgumentError, "this method takes no block; fill the body with node.body.capture { |stream| ... }"
      end
    end
    private_constant :Building
  end
end
