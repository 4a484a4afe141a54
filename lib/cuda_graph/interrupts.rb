# frozen_string_literal: true

module CudaGraph
  # For steps that an asynchronous exception must not cut in two.
  module Interrupts
    NEVER = { Object => :never }.freeze
    ATTEMPTS = 16

    # Holds off Timeout, `Thread#raise` and `Thread#kill`. Nothing can hold off a trap handler.
    def self.held_off(&) = Thread.handle_interrupt(NEVER, &)

    # For the cleanup in an `ensure`, which must be safe to repeat: if a trap handler raises in it, it runs again.
    # Ruby runs handlers only on a return or a taken branch, and neither lies between an `ensure` and the next attempt.
    def self.completing(attempts = ATTEMPTS, &)
      held_off(&)
      is_done = true
      nil
    ensure
      completing(attempts - 1, &) if !is_done && attempts > 1
    end
  end
  private_constant :Interrupts
end
