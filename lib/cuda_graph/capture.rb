# frozen_string_literal: true

require_relative "scope"
require_relative "stream_state"

module CudaGraph
  # One capture into one graph: the streams that take part, and making sure that it ends.
  class Capture
    MODES = %i[global thread_local relaxed].freeze

    # Where in a capture an event was recorded.
    Checkpoint = Struct.new(:capture, :native)

    attr_reader :graph, :mode

    # @param chosen [Boolean] whether the user chose the stream, which then takes only its own device's work
    def initialize(graph, stream, mode, chosen:)
      unless MODES.include?(mode)
        raise ArgumentError, "mode: must be :global, :thread_local or :relaxed, not #{mode.inspect}"
      end

      @graph = graph
      @origin = StreamState.of(stream)
      @mode = mode
      @chosen = chosen
      @scope = Scope.new(stream, self)
      @blockless = false
      # The extension adds the first cursor itself, since a trap handler could raise before Ruby had stored it.
      @cursors = []
      @states = []
      @inner = [@scope]
    end

    # The block form. However the block is left, the capture ends.
    def run(after)
      Interrupts.held_off { start(after) }
      value = yield @origin.stream
      Interrupts.held_off { finish }
      value
    ensure
      Interrupts.completing { close }
    end

    def begin_blockless
      Interrupts.held_off do
        start(nil)
        @blockless = true
      ensure
        Interrupts.completing { close unless @blockless }
      end
    end

    def end_blockless
      raise CaptureError, "this capture ends with its block, not with end_capture" unless @blockless

      begin
        Interrupts.held_off { finish }
      ensure
        Interrupts.completing { close }
      end
    end

    # Brings another stream in.
    def adopt(state, cursor, forked: true)
      @cursors << cursor if forked
      @states << state
      state.enter(self, cursor, forked:)
      state.invite_driver
    end

    # Runs the block with a new stream at `cursor`.
    def branch(trunk, cursor)
      stream = Stream.new(device: trunk.device, priority: trunk.priority)
      state = StreamState.of(stream)
      state.enter(self, cursor, forked: true)
      within(Scope.new(stream, self, trunk)) { |scope| scope.during { yield stream } }.tap { state.flush(self) }
    ensure
      Interrupts.completing { release([*state], [cursor]) }
    end

    def body(graph, trunk, &)
      stream = Stream.new(device: trunk.device, priority: trunk.priority)
      within(Capture.new(graph, stream, mode, chosen: @chosen)) { |capture| capture.run(nil, &) }
    end

    # Undoes the capture, from any thread. Whoever is capturing may not know yet, so its streams and scopes refuse
    # work until it leaves. A suspended Fiber may never leave, so its streams are given back at once.
    def abort
      return close if !@scope.alive? || (@blockless && @scope.here?)

      @inner.dup.reverse_each(&:abort)
      undo
      release(@states, @cursors) if @scope.suspended?
    end

    # Undoes the capture unless it has finished. It may be called again, and from any thread.
    def close
      @inner.dup.reverse_each(&:close)
      undo
      release(@states, @cursors)
      [@inner, @states].each(&:clear)
    end

    private

    def start(after)
      @origin.check_free
      Native.capture_begin(graph, after, @origin.stream, @chosen, @cursors)
      adopt(@origin, @cursors.first, forked: false)
      @scope.open
    end

    def finish
      @states.each { |state| state.flush(self) }
      Native.capture_finish(@cursors.first)
      graph.instance_variable_set(:@captured, true)
      graph.__send__(:note_priority, @origin.stream)
      @origin.last_graph = graph
    end

    def undo = @cursors.first&.then { |cursor| Native.capture_abort(cursor) }

    def release(states, cursors)
      states.each { |state| state.leave(self) }
      cursors.each { |cursor| Native.foreign_end(cursor) }
    end

    # A Fiber that is abandoned runs no `ensure`, so whatever is open inside this capture is closed with it. So is
    # whatever was left by an error, since near the end of the stack its own `ensure` may have had no room to run.
    def within(inner)
      @inner << inner
      yield(inner).tap { @inner.delete(inner) }
    end
  end
  private_constant :Capture
end
