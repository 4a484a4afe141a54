# frozen_string_literal: true

module CudaGraph
  class Stream
    # Naming the parts of a capture, for profiles, pictures and messages.
    module Sections
      # Names the nodes that this thread captures during the block, on any stream of the capture and in any body.
      # Nested names are joined by `/`. It adds no node and no edge, and outside a capture it only runs the block.
      # @param name [String, Symbol]
      # @yieldparam stream [Stream] itself
      # @return [Object] the block's value
      # @see Node#section
      def section(name, &block)
        raise ArgumentError, "section needs a block" unless block

        name = Native.section_name(name)
        Native.stream_check_alive(self)
        cursor = @state.cursor || surrounding_cursor
        cursor ? record_section(cursor, name) { call_with(block, self) } : call_with(block, self)
      end

      private

      # The block may be about to fork this stream into the capture that the Fiber is in.
      def surrounding_cursor
        scope = Scope::OPEN.keys.reverse_each.find { |open| open.capturing? && open.here? }
        StreamState.of(scope.stream).cursor if scope
      end

      # Other libraries' work becomes a node only when it is flushed, so that is done at both ends.
      def record_section(cursor, name)
        Native.foreign_flush(cursor)
        depth = Native.section_depth(cursor)
        Native.section_open(cursor, name)
        yield.tap { Native.foreign_flush(@state.cursor || cursor) }
      ensure
        Interrupts.completing { Native.section_close(cursor, depth) } if depth
      end
    end
    private_constant :Sections
  end
end
