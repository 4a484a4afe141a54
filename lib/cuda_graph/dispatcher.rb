# frozen_string_literal: true

module CudaGraph
  # The thread that runs host blocks, one at a time. The extension starts it before it queues one.
  module Dispatcher
    LOCK = Mutex.new

    @thread = @watchdog = nil

    class << self
      def start
        return if @thread&.alive?

        LOCK.synchronize do
          # The thread inherits this mask, so it cannot be killed before its `ensure` is in place.
          Interrupts.held_off { @thread = spawn_thread unless @thread&.alive? }
        end
        nil
      end

      private

      def spawn_thread
        Native.dispatcher_open
        spawn_watchdog
        Thread.new do
          Thread.current.name = "cuda_graph host blocks"
          Thread.handle_interrupt(Object => :immediate) { Native.dispatcher_run }
        ensure
          Native.dispatcher_close
        end
      rescue ThreadError
        Native.dispatcher_close
        raise
      end

      def spawn_watchdog
        @watchdog&.kill
        @watchdog = Thread.new do
          Thread.current.name = "cuda_graph watchdog"
          Thread.handle_interrupt(Object => :immediate) { Native.watchdog_run }
        end
      end
    end
  end
  private_constant :Dispatcher
end
