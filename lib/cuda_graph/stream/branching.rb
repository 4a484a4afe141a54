# frozen_string_literal: true

module CudaGraph
  class Stream
    # The verbs that order one stream with another.
    module Branching
      # Records an event. In a capture this only marks a place for {#wait}, unless `external`, which makes a
      # node that records the event at each replay.
      # @return [Node, self]
      def record(event, external: false, label: nil)
        cursor = @state.cursor
        if cursor && !external
          place = Native.cursor_checkpoint(cursor, event)
          event.__send__(:checkpoint=, Capture::Checkpoint.new(@state.capture!, place))
          self
        else
          Native.add_work(self, label, :event_record, event).tap { event.__send__(:checkpoint=, nil) }
        end
      end

      # Makes later work wait for an event. If that was recorded in a capture, this is an edge, and it forks
      # this stream into the capture. `external` makes a node that waits at each replay.
      # @return [Node, self]
      def wait(event, external: false, label: nil)
        checkpoint = event.__send__(:checkpoint) if event.is_a?(Event)
        is_edge = !external && (checkpoint || capturing?)
        return Native.add_work(self, label, :event_wait, event) unless is_edge

        follow(event, checkpoint)
        self
      end

      # Calls each branch with a stream of its own. The branches may run side by side, and later work waits for all.
      # @param branches [Array<#call>]
      # @return [Node, self] in a capture and with a `label`, an empty node where the branches join
      def parallel(*branches, label: nil)
        raise ArgumentError, "parallel takes no block; pass each branch as ->(stream) { ... }" if block_given?

        branches = branches.flatten.each { |branch| check_callable(branch, "a branch") }
        cursor = @state.cursor
        cursor ? record_branches(cursor, branches) : queue_branches(branches)
        cursor && label ? Native.add_empty(cursor, label) : self
      end

      private

      def follow(event, checkpoint)
        unless checkpoint
          Native.event_handle(event)
          raise CaptureError, "this event was not recorded in the capture, so it cannot be an edge; " \
                              "wait with external: true to wait for it at each replay"
        end
        cursor = @state.cursor
        return Native.cursor_join(cursor, checkpoint.native, event) if cursor

        checkpoint.capture.adopt(@state, Native.checkpoint_fork(checkpoint.native, self, event))
      end

      def record_branches(cursor, branches)
        return if branches.empty?

        capture = @state.capture!
        cursors = []
        Native.cursor_branch(cursor, branches.length, cursors)
        branches.zip(cursors) { |branch, place| capture.branch(self, place) { |stream| call_with(branch, stream) } }
      ensure
        Interrupts.completing { Native.cursor_join_branches(cursor, cursors) if cursors&.any? }
      end

      def queue_branches(branches)
        fork = Event.new(disable_timing: true, device:)
        record(fork)
        branches.each { |branch| queue_branch(branch, fork) }
      ensure
        fork&.destroy!
      end

      # Every branch waits for the same fork, so joining one at once holds back none of the others.
      def queue_branch(branch, fork)
        stream = Stream.new(device:, priority:).wait(fork)
        join = Event.new(disable_timing: true, device:)
        begin
          Scope.new(stream, nil, self).during { call_with(branch, stream) }
        ensure
          stream.record(join)
          wait(join)
        end
      end

      def check_callable(callable, what)
        raise TypeError, "#{what} must respond to call, but is #{callable.inspect}" unless callable.respond_to?(:call)
      end

      # One that takes nothing can still find its stream as {Stream.current}.
      def call_with(callable, stream)
        callable.respond_to?(:arity) && callable.arity.zero? ? callable.call : callable.call(stream)
      end
    end
    private_constant :Branching
  end
end
