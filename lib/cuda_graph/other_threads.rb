# frozen_string_literal: true

module CudaGraph
  # Whether anything else in the program could queue work while this thread waits.
  module OtherThreads
    BYSTANDERS = %w[/timeout.rb /minitest/parallel.rb].freeze

    class << self
      def none? = Fiber.scheduler.nil? && (Thread.list - [Thread.current]).all? { |thread| bystander?(thread) }

      private

      # The gem's own, Timeout's, and Minitest's workers, which are idle or run other tests.
      def bystander?(thread)
        thread.name&.start_with?("cuda_graph ") || thread.backtrace_locations&.last&.path&.end_with?(*BYSTANDERS)
      end
    end
  end
  private_constant :OtherThreads
end
