# frozen_string_literal: true

require_relative "entry"

module CudaGraph
  class Cache
    # Which copies a cache has, who holds them and who waits. Every step takes the lock, and none touches the device.
    class Ledger
      def initialize(max, slots)
        @max = max
        @slots = slots
        # A Hash keeps its order of insertion, so the least recently used entry is its first.
        @entries = {}
        # Those that have loans.
        @active = {}.compare_by_identity
        @counts = { hits: 0, misses: 0, evictions: 0 }
        @lock = Mutex.new
      end

      def stats = step { snapshot }

      # It takes no lock, so a trap handler can call it.
      def snapshot = @counts.merge(size:)

      def close = step { @max = 0 }

      def closed? = @max.zero?

      def empty? = @entries.empty?

      def check_open
        raise InvalidOperationError, "Cache already destroyed" if closed?
      end

      # Puts `loan` in line for any copy of `key`.
      def request(loan, key)
        step do
          entry = entry_for(key)
          if entry.deadlocked?
            raise InvalidOperationError,
                  "this thread already has the entry for #{key.inspect}, so it would wait for ever"
          end

          enter(entry, loan)
        end
      end

      # Gives `loan` a slot of `key` that has no copy yet; false if there is none.
      def request_vacant(loan, key)
        step do
          entry = entry_for(key)
          loan.slot = entry.vacant_slot
          loan.slot ? enter(entry, loan) : touch(entry)
          !loan.slot.nil?
        end
      end

      # The copy in the slot that `loan` has been granted, or nil for a miss.
      def copy_for(loan)
        step do
          check_open
          loan.entry.copies[loan.slot].tap { |copy| @counts[copy ? :hits : :misses] += 1 }
        end
      end

      def store(loan, copy) = step { loan.entry.copies[loan.slot] = copy }

      # It may be repeated, and may follow a request that was cut short.
      def release(loan)
        entry = loan.entry
        return unless entry

        step do
          entry.remove(loan)
          grant(entry)
          @active.delete(entry) if entry.idle?
          forget(entry) if entry.idle? && !entry.captured?
        end
      end

      # Forgets one key if there are too many, and returns its copies.
      def evict
        return if @entries.size <= @max

        step do
          entry = @entries.each_value.find(&:idle?) if size > @max
          next unless entry

          forget(entry)
          @counts[:evictions] += 1
          entry.copies.values
        end
      end

      private

      def step(&block) = @lock.synchronize { Interrupts.held_off { block.call } }

      # Only an entry that has loans can be without a copy.
      def size = @entries.size - @active.keys.count { |entry| !entry.captured? }

      def entry_for(key)
        check_open
        @entries[key] || Entry.new(key, @slots)
      end

      def enter(entry, loan)
        entry.add(loan)
        @active[entry] = true
        touch(entry)
        grant(entry)
      end

      def touch(entry)
        @entries.delete(entry.key)
      ensure
        @entries[entry.key] = entry
      end

      # The copies in one slot may share a pool, whose launches take turns, so a slot that few hold is better.
      def grant(entry)
        entry.grant { |slot| @active.each_key.count { |other| other.holders.any? { |loan| loan.slot == slot } } }
      end

      def forget(entry)
        return @entries.delete(entry.key) if @entries[entry.key].equal?(entry)

        @entries.delete_if { |_, other| other.equal?(entry) }
      end
    end
    private_constant :Ledger
  end
end
