# frozen_string_literal: true

module CudaGraph
  class Stream
    # The verbs that exist only inside a capture. A condition is a {Buffer} of one `int32`, read on the device
    # each time, or a {Condition}. A body that is given no block starts empty; see {Node#bodies}.
    module ControlFlow
      # Runs the block's work if the condition is nonzero, and the work of `otherwise` if not.
      # @param otherwise [#call, true, nil] true makes an empty else body
      # @yieldparam stream [Stream]
      # @return [Node]
      def if_then(condition, otherwise: nil, label: nil, &block)
        alternative = otherwise unless [true, false].include?(otherwise)
        conditional("if_then", [block, alternative]) { |cursor| Native.add_if(cursor, label, condition, otherwise) }
      end

      # Repeats the block's work while the condition is nonzero. It is tested before every turn, the first included.
      # @yieldparam stream [Stream]
      # @return [Node]
      def while_loop(condition, label: nil, &block)
        conditional("while_loop", [block]) { |cursor| Native.add_while(cursor, label, condition) }
      end

      # Runs the arm whose index is the condition's value, or none if that is out of range.
      # @param arms [Array<#call, nil>]
      # @return [Node]
      def switch(condition, *arms, label: nil)
        raise ArgumentError, "switch takes no block; pass each arm as ->(stream) { ... }" if block_given?

        arms = arms.flatten
        conditional("switch", arms) { |cursor| Native.add_switch(cursor, label, condition, arms.length) }
      end

      # Lends the block's work a buffer that belongs to each executable. It starts undefined, cannot be read
      # from Ruby, and shares memory with scratch whose lifetime cannot overlap its own.
      # @param device [Device, Integer, nil] by default, that of the work captured so far, or else of the stream
      # @yieldparam buffer [Buffer]
      # @return [Node] the alloc node
      def scratch(length, dtype: :uint8, label: nil, device: nil)
        cursor = @state.cursor!("scratch")
        raise ArgumentError, "scratch needs a block" unless block_given?

        index = DeviceChoice.index(device || Native.cursor_device(cursor) || @device_index)
        node = Native.add_alloc(cursor, label, length, dtype, index)
        buffer = node.buffer
        yield buffer
        node
      ensure
        free_scratch(cursor, node, buffer) if buffer
      end

      private

      # If a body raises, the node is taken back, so a caller who rescues is left with no half of one.
      def conditional(verb, bodies)
        cursor = @state.cursor!(verb)
        bodies.compact.each { |body| check_callable(body, "a body of #{verb}") }
        unfinished = yield cursor
        fill_bodies(unfinished, bodies)
        unfinished.tap { unfinished = nil }
      ensure
        Native.cursor_retract(cursor, unfinished.id) if unfinished
      end

      def fill_bodies(node, callables)
        capture = @state.capture!
        node.bodies.zip(callables) do |graph, callable|
          capture.body(graph, self) { |stream| call_with(callable, stream) } if callable
        end
      end

      # A capture that has been aborted takes no free, and failing to add one must not hide the user's exception.
      def free_scratch(cursor, node, buffer)
        Native.add_free(cursor, nil, node.buffer)
      rescue InvalidOperationError
        nil
      ensure
        buffer.destroy!
      end
    end
    private_constant :ControlFlow
  end
end
