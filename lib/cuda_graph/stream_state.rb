# frozen_string_literal: true

module CudaGraph
  # A stream's part in a capture.
  class StreamState
    LOCK = Mutex.new

    def self.of(stream)
      raise TypeError, "stream: must be a CudaGraph::Stream, not #{stream.class}" unless stream.is_a?(Stream)

      stream.instance_variable_get(:@state) || raise(TypeError, "this CudaGraph::Stream was never initialized")
    end

    attr_reader :stream
    attr_writer :last_graph

    def initialize(stream, default:)
      @stream = stream
      @default = default
      @capture = @cursor = @fiber = @last_graph = nil
      @forked = @in_handler = false
    end

    def default? = @default

    # Everyone shares a default stream, so it captures only for the Fiber that began.
    def capture = (@capture if @fiber.nil? || @fiber.equal?(Fiber.current))

    # To a finalizer or a trap handler, no stream is capturing but those that it began to capture.
    def cursor = (@cursor if @cursor && capture && (@in_handler || !Native.in_handler))

    # Another thread can end a capture at any moment, by destroying its stream.
    def capture! = capture || raise(CaptureError, "this stream's capture has ended")

    # The capture that this stream began, whichever thread asks.
    def own_capture = (@capture unless @forked)

    # Where a verb's operation goes.
    def sink
      place = cursor
      return place if place

      Scope.check_queue(@stream, "queueing on a stream outside the capture") unless Scope::OPEN.empty?
      @stream
    end

    def cursor!(verb) = cursor || raise(CaptureError, "#{verb} exists only inside a capture; use it in Graph.capture")

    # Call before anything that needs the real stream.
    def check_real(action)
      raise CaptureError, "#{action} is not allowed on a stream that is capturing: it has run nothing" if cursor
    end

    def check_free
      raise CaptureError, "this stream is already capturing; end that capture, or use another stream" if @capture
    end

    def enter(capture, cursor, forked:)
      LOCK.synchronize do
        check_free
        @fiber = (Fiber.current if @default)
        @in_handler = Native.in_handler
        @forked = forked
        @capture = capture
        @cursor = cursor
        Native.stream_route(@stream, cursor) unless @default
      end
    end

    def leave(capture)
      return unless @capture.equal?(capture)

      stop_recording
      @fiber = @capture = nil
    end

    def stop_recording
      Native.stream_route(@stream, nil)
      @cursor = nil
    end

    # The handle, for another library. From now on the driver takes part in this stream's captures.
    def share = Native.stream_handle(@stream).tap { invite_driver }

    def invite_driver
      place = cursor
      mode = @capture&.mode
      Native.foreign_begin(place, @stream, mode) if place && mode
    end

    # Records what other libraries have queued and the driver still holds.
    def flush(capture) = @cursor&.then { |cursor| Native.foreign_flush(cursor) if @capture.equal?(capture) }

    def captured_graph
      problem = if @forked then "it was forked into another stream's capture; ask the stream that began it"
                elsif @cursor then "it is still capturing; end the capture first"
                elsif !@last_graph then "it has not finished a capture yet"
                end
      problem ? raise(InvalidOperationError, "this stream has no graph: #{problem}") : @last_graph
    end
  end
  private_constant :StreamState
end
