# frozen_string_literal: true

require_relative "resource"

module CudaGraph
  # A point in a stream, set by {Stream#record}. In a capture it is an edge, unless it is recorded as external.
  class Event
    include Resource

    # Waits for both events.
    # @return [Float] the milliseconds from `start` to `stop`
    def self.elapsed_time(start, stop)
      [start, stop].grep(Event).each { |event| event.__send__(:check_waitable) }
      Native.event_elapsed_time(start, stop)
    end

    def initialize(blocking: false, disable_timing: false, device: nil)
      Native.event_initialize(self, DeviceChoice.index(device), blocking, disable_timing)
      @checkpoint = nil
    end

    # @return [Boolean] whether it was made with `blocking: true`
    def blocking? = Native.event_flags(self).first

    # @return [Boolean] whether it was made with `disable_timing: true`
    def timing_disabled? = Native.event_flags(self).last

    # Waits for its latest record.
    # @return [self]
    def synchronize
      check_waitable
      Native.event_synchronize(self)
      self
    end

    # @return [Boolean] whether its latest record has been reached; true if there has been none
    def completed?
      check_waitable
      Native.event_completed(self)
    end

    # @return [Integer, nil] the `CUevent`
    def handle = (Native.event_handle(self) unless destroyed?)

    # @return [FFI::Pointer]
    def to_ptr = ffi_pointer(Native.event_handle(self))

    # Gives up this object's reference.
    # @return [nil]
    def destroy!
      Native.event_destroy(self)
      @checkpoint &&= nil
    end

    # @return [Boolean] whether {#destroy!} has been called
    def destroyed? = Native.event_destroyed(self)

    # @return [Boolean] whether both stand for the same event
    def ==(other) = other.is_a?(Event) && Native.event_id(self) == Native.event_id(other)
    alias eql? ==

    # @return [Integer]
    def hash = Native.event_id(self).hash

    # @return [String]
    def inspect = inspection { nil }

    private

    # Where in a capture it was last recorded, if it was in one.
    attr_reader :checkpoint

    # Recording outside a capture seldom changes it, so a frozen event can be recorded.
    def checkpoint=(place)
      @checkpoint = place if place || @checkpoint
    end

    def check_waitable
      Scope.forbid("waiting for an event")
      return unless checkpoint

      raise CaptureError, "this event was last recorded in a capture, where it is only an edge; " \
                          "record it with external: true to wait for it or to time it"
    end
  end
end
