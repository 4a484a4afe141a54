# frozen_string_literal: true

module CudaGraph
  class Cache
    # One Fiber's turn with a copy, from asking for it until giving it back.
    class Loan
      attr_reader :fiber
      # The slot is the number of the copy, and nil while the loan waits for one.
      attr_accessor :entry, :slot

      def initialize
        @fiber = Fiber.current
        @thread = Thread.current
        @entry = @slot = nil
        # Not a ConditionVariable, whose wait loses its lock before Ruby 3.3 if a scheduler raises in the Fiber.
        @granted = Thread::Queue.new
      end

      def wait = @granted.pop

      def wake = @granted.close

      # A thread that is killed runs the `ensure` of only one of its Fibers.
      def abandoned? = !@thread.alive?

      # Whether its Fiber could not run while the current one waits.
      def held_up_here? = @fiber.equal?(Fiber.current) || (@thread.equal?(Thread.current) && !Fiber.current_scheduler)
    end
    private_constant :Loan
  end
end
