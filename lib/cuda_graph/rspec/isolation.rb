# frozen_string_literal: true

module CudaGraph
  # Keeps what one example left undone from reaching the next.
  module Isolation
    class << self
      # Aborts this thread's unfinished captures and waits for all work. A failure that the example never waited
      # for is raised here, so that it fails that example.
      def settle
        return unless Backend.started?

        Scope::OPEN.keys.select(&:on_this_thread?).each { |scope| scope.capture&.close }
        first = next_failure
        return unless first

        drain
        raise first
      end

      private

      # On a GPU a fault never clears, so meeting the same one again is the end.
      def drain
        failure = next_failure
        failure = next_failure while failure && !(CudaGraph.backend == :cuda && failure.is_a?(KernelFault))
      end

      def next_failure
        Native.settle
        nil
      rescue SignalException, SystemExit, ForkError
        raise
      rescue Exception => e # rubocop:disable Lint/RescueException -- a host block's exception can be of any class
        e
      end
    end
  end
  private_constant :Isolation
end
