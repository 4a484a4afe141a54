# frozen_string_literal: true

require_relative "capture"
require_relative "resource"
require_relative "stream/branching"
require_relative "stream/control_flow"
require_relative "stream/sections"
require_relative "stream/verbs"

module CudaGraph
  # An ordered queue of device work. Outside a capture each verb queues work and returns the stream.
  # Inside one it records a {Node} and returns that.
  class Stream
    include Resource
    include Verbs
    include Branching
    include ControlFlow
    include Sections

    DEFAULTS = {} # rubocop:disable Style/MutableConstant
    private_constant :DEFAULTS

    class << self
      # The gem's own blocking stream, shared by all threads, so CUDA orders it with the null stream's work.
      # @return [Stream]
      def default(device: nil)
        index = DeviceChoice.index(device)
        # A trap handler can take no lock, so the first thread to finish making one wins.
        DEFAULTS[index] || new_default(index).then { |stream| DEFAULTS[index] ||= stream }
      end

      # The stream of the innermost capture, body, branch or {#use} block, or else the default.
      # @return [Stream]
      # @raise [CaptureError] from another Fiber of a thread that is capturing, unless a scheduler runs them
      def current
        MainRactor.check
        Scope.stream || default
      end

      # Borrows another library's stream. Call {#destroy!} before that library destroys it.
      # @param object [Integer, #to_ptr, #handle]
      # @return [Stream]
      # @raise [ArgumentError] for the per-thread default stream, which is another stream on each thread
      def wrap(object, device: nil)
        return object.tap { Native.stream_check_alive(object) } if object.is_a?(Stream)

        index = DeviceChoice.index(device)
        allocate.tap { |stream| stream.__send__(:borrow, address_of(object), index, owner: object) }
      end

      private

      def new_default(index)
        allocate.tap do |stream|
          Native.stream_initialize_default(stream, index)
          stream.__send__(:attach, index, default: true)
        end
      end

      def address_of(object)
        raise TypeError, "a #{object.class} is not a stream" if object.is_a?(Resource)

        pointer = %i[to_ptr handle].find { |name| object.respond_to?(name) }&.then { |name| object.public_send(name) }
        pointer ||= object
        return pointer if pointer.is_a?(Integer)
        return pointer.to_i if pointer.respond_to?(:null?)

        raise TypeError, "a stream to wrap must be an Integer or have to_ptr or handle, not #{object.class}"
      end
    end

    # @param non_blocking [Boolean] whether it runs beside the null stream's work, and not in order with it
    # @param priority [Integer] that of its kernels, and of those captured on it. Lower numbers go first
    def initialize(non_blocking: false, device: nil, priority: 0)
      index = DeviceChoice.index(device)
      Native.stream_initialize(self, index, non_blocking, priority)
      attach(index, default: false)
    end

    # @return [Device]
    def device = Device.new(@device_index)

    # @return [Integer] as it was given; 0 for a default or a wrapped stream
    def priority = Native.stream_priority(self)

    # Makes this {.current} for this Fiber during the block, so that calls with no `stream:` queue their work here.
    # @yieldparam stream [Stream]
    # @return the block's value
    def use
      raise ArgumentError, "use needs a block" unless block_given?

      Native.stream_check_alive(self)
      Scope.using(self) { yield self }
    end

    # Waits for all its work.
    # @return [self]
    def synchronize
      check_waitable unless Scope::OPEN.empty?
      Native.stream_synchronize(self)
      self
    end

    # @return [Boolean] whether all its work has finished
    def completed?
      check_waitable
      Native.stream_completed(self)
    end

    # @return [Boolean] whether it is a device's {.default}
    def default? = @state.default?

    # @return [Boolean] whether its verbs record nodes
    def capturing? = !@state.cursor.nil?

    # Once this has been read, work that other libraries queue on the stream during a capture is in the graph.
    # @return [Integer, nil] the `CUstream`
    def handle = (@state.share unless destroyed?)

    # @return [FFI::Pointer]
    def to_ptr = ffi_pointer(StreamState.of(self).share)

    # Starts a capture that {#end_capture} ends. Prefer {Graph.capture}, which ends it whatever happens.
    # @return [self]
    def begin_capture(mode: :global)
      raise ArgumentError, "begin_capture takes no block; use Graph.capture(stream:) { ... }" if block_given?

      Capture.new(new_graph, self, mode, chosen: true).begin_blockless
      self
    end

    # @return [Graph]
    def end_capture
      capture = @state.capture
      Native.stream_check_alive(self) unless capture
      raise CaptureError, "this stream is not capturing; call begin_capture first" unless capture

      @state.own_capture || raise(CaptureError, "a forked stream cannot end a capture; join it to the one that began")

      capture.end_blockless
      capture.graph
    end

    # @return [Graph] that of its last finished capture
    # @raise [InvalidOperationError] before any capture, during one, and on a forked stream
    def captured_graph
      Native.stream_check_alive(self)
      @state.captured_graph
    end

    # Gives up this object's reference, and aborts a capture that it began. Queued work still runs.
    # A default stream belongs to everyone, so it is never destroyed.
    # @return [nil]
    def destroy!
      Interrupts.completing { @state.own_capture&.abort }
      return if default?

      @state.stop_recording
      @state.last_graph = nil
      Native.stream_destroy(self)
    end

    # @return [Boolean] whether {#destroy!} has been called
    def destroyed? = Native.stream_destroyed(self)

    # @return [String]
    def inspect = inspection { ("default" if @state&.default?) || ("capturing" if @state&.cursor) }
    alias to_s inspect

    private

    # With no owner it is the null stream, which everyone shares.
    def borrow(handle, index, owner:)
      Native.stream_initialize_wrapper(self, index, handle)
      @owner = owner
      attach(index, default: owner.nil?)
    end

    def attach(index, default:)
      @device_index = index
      @state = StreamState.new(self, default:)
    end

    def new_graph = Graph.new

    def check_waitable
      @state.check_real("waiting")
      Scope.forbid("waiting for a stream")
    end
  end
end
