# frozen_string_literal: true

module CudaGraph
  class Cache
    # A key's copies by slot, and its loans in the order in which they were asked for. The cache's lock guards it.
    class Entry
      attr_reader :key, :copies

      # A key that the caller changes later must not strand its entry.
      def self.stable(key)
        case key
        when Array then key.map { |part| stable(part) }.freeze
        when Hash then key.to_h { |name, part| [stable(name), stable(part)] }.freeze
        when String then -key
        else key
        end
      end

      def initialize(key, slots)
        @key = Entry.stable(key)
        @slots = slots
        @copies = {}
        @loans = []
      end

      def idle? = @loans.empty?

      def captured? = !@copies.empty?

      # Those that have a slot, which are the first in line.
      def holders = @loans.take_while(&:slot)

      # Whether every slot is held by someone who could not give it back while the current Fiber waits.
      def deadlocked?
        holders.count { |held| held.held_up_here? || waiting?(held.fiber) } == @slots
      end

      def add(loan)
        loan.entry = self
        @loans << loan
      end

      def remove(loan)
        slot = loan.slot
        @copies.delete(slot) if slot && @loans.include?(loan) && !@copies[slot]&.usable?
        @loans.delete(loan)
      end

      # Gives free slots to those who wait, and may be repeated. A slot that has a copy goes before one that needs a
      # capture, and among those the one for which the block gives least.
      def grant(&load)
        while holders.length < @slots && (loan = @loans.find { |waiting| !waiting.slot })
          loan.abandoned? ? @loans.delete(loan) : loan.slot = free_slot(&load)
        end
        holders.each(&:wake)
      end

      # A slot that has no copy, and that nobody is capturing one for.
      def vacant_slot = vacant_slots.first

      private

      def waiting?(fiber) = @loans.any? { |loan| !loan.slot && loan.fiber.equal?(fiber) }

      def free_slot(&load)
        ready = @copies.keys - holders.map(&:slot)
        return ready.min_by(&load) unless ready.empty?

        vacant_slots.find { |slot| yield(slot).zero? } || vacant_slots.min_by(&load)
      end

      def vacant_slots
        taken = @copies.keys | holders.map(&:slot)
        (0...@slots).lazy.reject { |slot| taken.include?(slot) }
      end
    end
    private_constant :Entry
  end
end
