# frozen_string_literal: true

module CudaGraph
  # A bounded set of executables, one for each key, that threads can share.
  #
  # @example
  #   cache = CudaGraph::Cache.new(max: 8) do |stream, length|
  #     CudaGraph::Buffer.new(length, dtype: :float32).tap { |buffer| stream.memset(buffer, 1) }
  #   end
  #   cache.with(100) { |executable, buffer| executable.launch && buffer.to_a }
  class Cache
    # A key's slot. It has no executable while its first borrower is capturing.
    Entry = Struct.new(:key, :executable, :state, :fiber, :thread, :counted)
    private_constant :Entry

    # @param max [Integer] the most entries to keep. Those that are lent out stay even beyond it
    # @yield on a miss, inside a capture
    # @yieldparam stream [Stream]
    # @yieldparam key [Object]
    # @yieldreturn [Object] state to keep with the executable, such as its buffers
    def initialize(max: 64, &block)
      raise TypeError, "max: must be an Integer, not #{max.class}" unless max.is_a?(Integer)
      raise ArgumentError, "max: must be at least 1, not #{max}" unless max.positive?

      MainRactor.check
      @max = max
      @block = block || raise(ArgumentError, "Cache.new needs a block that captures the work for a key")
      @entries = {}
      @counts = { hits: 0, misses: 0, evictions: 0, size: 0 }
      @lock = Mutex.new
      @returned = ConditionVariable.new
    end

    # Lends the key's entry to the block, capturing it first on a miss. Others who want it wait.
    # @yieldparam executable [GraphExecutable]
    # @yieldparam state [Object]
    # @return the block's value
    def with(key)
      raise ArgumentError, "with needs a block" unless block_given?

      entry = nil
      begin
        borrow(key) { |borrowed| entry = borrowed }
        fill(entry) unless entry.executable
        yield entry.executable, entry.state
      ensure
        Interrupts.completing { give_back(entry) if entry }
      end
    end

    # @return [Hash{Symbol => Integer}] `hits`, `misses`, `evictions` and `size`
    def stats = @lock.synchronize { @counts.dup }

    # Frees every entry; one that is lent out, when it comes back.
    # @return [nil]
    def destroy!
      @lock.synchronize { @max = 0 }
      trim
      nil
    end

    # @return [Boolean] whether {#destroy!} has been called
    def destroyed? = @max.zero?

    # @return [String]
    def inspect = "#<#{self.class} #{@counts&.map { |name, count| "#{name}: #{count}" }&.join(", ")}>"

    private

    def initialize_copy(_original)
      raise TypeError, "a #{self.class} cannot be copied"
    end

    # Yields the entry before it is lent, so that the caller's `ensure` knows of it wherever an exception arrives.
    def borrow(key)
      @lock.synchronize do
        await(key)
        raise InvalidOperationError, "Cache already destroyed" if destroyed?

        entry = @entries[key] || Entry.new(stable(key))
        yield entry
        Interrupts.held_off { lend(entry) }
      end
    end

    def await(key)
      while (entry = @entries[key])&.fiber
        if entry.fiber.equal?(Fiber.current) || (entry.thread.equal?(Thread.current) && !Fiber.current_scheduler)
          raise InvalidOperationError, "this thread already has the entry for #{key.inspect}, so it would wait for ever"
        end

        @returned.wait(@lock)
      end
    end

    # A Hash keeps its order of insertion, so the least recently used entry is its first.
    def lend(entry)
      @counts[entry.executable ? :hits : :misses] += 1
      entry.fiber = Fiber.current
      entry.thread = Thread.current
      @entries.delete(entry.key)
    ensure
      @entries[entry.key] = entry if entry.fiber
    end

    # A key that the caller changes later must not strand its entry.
    def stable(key)
      case key
      when Array then key.map { |part| stable(part) }.freeze
      when Hash then key.to_h { |name, part| [stable(name), stable(part)] }.freeze
      when String then -key
      else key
      end
    end

    def fill(entry)
      executable = GraphCapture.capture { |stream| entry.state = @block.call(stream, entry.key) }
      @lock.synchronize do
        Interrupts.held_off do
          entry.executable = executable
          @counts[:size] += 1
          entry.counted = true
        end
      end
      trim
    end

    def give_back(entry)
      @lock.synchronize do
        next unless entry.fiber.equal?(Fiber.current)

        @returned.broadcast
        forget(entry) if entry.executable.nil? || entry.executable.destroyed?
        entry.fiber = entry.thread = nil
      end
      trim
    end

    def forget(entry)
      @entries.delete(entry.key) || @entries.delete_if { |_, other| other.equal?(entry) }
      @counts[:size] -= 1 if entry.counted
      entry.counted = false
    end

    # The state is only dropped, not destroyed: it may hold buffers that other entries share.
    def trim
      while (entry = @lock.synchronize { Interrupts.held_off { evict } })
        entry.executable.source_graph.destroy!
        entry.executable.destroy!
      end
    end

    def evict
      entry = @entries.each_value.find { |candidate| !candidate.fiber } if @counts[:size] > @max
      return unless entry

      forget(entry)
      @counts[:evictions] += 1
      entry
    end
  end
end
