# frozen_string_literal: true

module CudaGraph
  module Checks
    # Keeps what one test left undone from reaching another.
    module Isolation
      @is_context_lost = false

      class << self
        # For a test that runs beside others. Until {settle}, it meets none of their failures, nor they its own.
        def set_thread_apart = Native.isolate_thread(true)

        # Aborts this thread's unfinished captures and waits for all work. A failure that the test never waited
        # for is raised here, so that it fails that test.
        def settle
          return unless Backend.started?

          Scope::OPEN.keys.select(&:on_this_thread?).each { |scope| scope.capture&.close }
          first = next_failure
          return unless first

          nil while next_failure
          raise first
        ensure
          Native.isolate_thread(false)
        end

        private

        # On a GPU a fault never clears, and must not fail the later tests that use no device. A process that was
        # forked after first use can have queued nothing.
        def next_failure
          Native.settle unless @is_context_lost
          nil
        rescue KernelFault => e
          @is_context_lost = CudaGraph.backend == :cuda
          e
        rescue ForkError
          nil
        rescue SignalException, SystemExit
          raise
        rescue Exception => e # rubocop:disable Lint/RescueException -- a host block's exception can be of any class
          e
        end
      end
    end
  end
end
