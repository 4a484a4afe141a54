# frozen_string_literal: true

module CudaGraph
  # Whether anything else in the program could queue work while this thread waits.
  module OtherThreads
    class << self
      def none? = Fiber.scheduler.nil? && (Thread.list - [Thread.current]).all? { |thread| bystander?(thread) }

      private

      # The gem's own, and that of Timeout, which many test runners start.
      def bystander?(thread)
        thread.name&.start_with?("cuda_graph ") || thread.backtrace_locations&.last&.path&.end_with?("/timeout.rb")
      end
    end
  end
  private_constant :OtherThreads
end
