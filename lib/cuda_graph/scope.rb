# frozen_string_literal: true

require "weakref"

module CudaGraph
  # A capture, body or branch that a Fiber is in the middle of. Scopes decide what {Stream.current} is,
  # and what the Fiber may not do because a replay would not repeat it.
  #
  # A finalizer or a trap handler borrows whichever Fiber is running, but is outside that Fiber's scopes.
  class Scope
    # Those of all Fibers, innermost last. While it is empty no stream is capturing, so hot paths skip every check.
    OPEN = Native::OPEN_SCOPES.compare_by_identity
    # The Fiber-local key of its innermost {Stream#use}. That forbids nothing, so it is not in OPEN, and slows no other
    # Fiber. The extension looks it up too.
    USED = :cuda_graph_stream
    # The key of all its {Stream#use}s, innermost last, among which a {Device#use} chooses.
    ALL_USED = :cuda_graph_streams

    @count = 0

    class << self
      # The innermost stream, or nil.
      def stream
        return used&.stream if OPEN.empty?

        [OPEN.keys.reverse_each.find(&:here?), used].compact.max_by(&:number)&.stream || check_other_fibers
      end

      def using(stream, &)
        scope = new(stream, nil)
        with_used(scope, [*Thread.current[ALL_USED], scope], &)
      end

      # Sets aside the streams in use on other devices, which could take none of this one's work.
      def on_device(device, &)
        all = Thread.current[ALL_USED]
        with_used(all&.reverse_each&.find { |scope| scope.stream.device == device }, all, &)
      end

      def next_number = @count += 1

      def forbid(action)
        return if OPEN.empty? || OPEN.keys.none? { |scope| scope.strict? && scope.here? }

        raise CaptureError, "#{action} is not allowed inside a capture, since a replay would not repeat it; " \
                            "do it before or after, or capture with mode: :relaxed"
      end

      # Call before really queueing on `stream`.
      def check_queue(stream, action)
        scopes = OPEN.keys.select(&:here?)
        if scopes.any?(&:aborted?)
          raise CaptureError, "this capture was aborted by destroy!, so the rest of its work is refused; leave its " \
                              "block, or call end_capture"
        end
        forbid(action)
        return unless stream && scopes.any? { |scope| scope.trunk.equal?(stream) }

        raise CaptureError, "the outer stream cannot be used inside a branch of parallel; " \
                            "use the stream that the branch was given"
      end

      private

      def with_used(scope, all)
        previous = [Thread.current[USED], Thread.current[ALL_USED]]
        begin
          Thread.current[USED] = scope
          Thread.current[ALL_USED] = all
          yield
        ensure
          Interrupts.completing { Thread.current[USED], Thread.current[ALL_USED] = previous }
        end
      end

      def used
        scope = Thread.current[USED]
        scope if scope&.here?
      end

      def check_other_fibers
        scopes = OPEN.keys
        scopes.reject(&:alive?).each(&:abandon)
        return if Native.in_handler || scopes.none?(&:escaped?)

        raise CaptureError, "another Fiber of this thread is capturing, so work queued here would escape its " \
                            "capture; pass that capture's stream, or another, as stream:"
      end
    end

    attr_reader :stream, :capture, :trunk
    # An inner scope's is higher.
    attr_reader :number

    # @param capture [Capture, nil] nil for a branch outside any capture, and for a {Stream#use}
    # @param trunk [Stream, nil] the stream that a branch comes from
    def initialize(stream, capture, trunk = nil)
      @stream = stream
      @capture = capture
      @trunk = trunk
      @fiber = Fiber.current
      @thread = Thread.current
      @in_handler = Native.in_handler
      @scheduled = !Fiber.current_scheduler.nil?
      @number = Scope.next_number
      @aborted = false
    end

    def open
      OPEN[self] = true
    end

    def close
      OPEN.delete(self)
      nil
    end

    def during
      self.open
      yield
    ensure
      Interrupts.completing { close }
    end

    # It stays open to refuse the rest of its Fiber's work, but must not keep a Fiber that is never resumed.
    def abort
      @fiber = WeakRef.new(@fiber) unless @fiber.is_a?(WeakRef)
      @aborted = true
    end

    # For a scope whose Fiber has gone. Another thread can still end a capture that has no block.
    def abandon = aborted? ? capture&.close : close

    def aborted? = @aborted

    def capturing? = !capture.nil? && !aborted?

    def strict? = !capture.nil? && capture.mode != :relaxed

    def here? = fiber.equal?(Fiber.current) && (@in_handler || !Native.in_handler)

    def on_this_thread? = @thread.equal?(Thread.current)

    # Whether it belongs to another Fiber of this thread.
    def suspended? = on_this_thread? && alive? && !fiber.equal?(Fiber.current)

    def alive? = @thread.alive? && (fiber&.alive? || false)

    # Whether the current Fiber's work may have been meant for this capture, which another Fiber began. The Fibers of a
    # scheduler are as unrelated as threads are, but an Enumerator that one of them has resumed still works for it.
    def escaped? = capturing? && suspended? && (!@scheduled || (!Fiber.current_scheduler && resuming?))

    private

    # Ruby tells this in no other way.
    def resuming? = fiber.to_s.end_with?("by resuming)>")

    def fiber
      held = @fiber
      held.is_a?(WeakRef) ? held.__getobj__ : held
    rescue WeakRef::RefError
      nil
    end
  end
  private_constant :Scope
end
