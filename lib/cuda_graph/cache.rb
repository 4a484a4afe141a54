# frozen_string_literal: true

require_relative "cache/copy"
require_relative "cache/ledger"
require_relative "cache/loan"

module CudaGraph
  # A bounded set of executables, one or more copies for each key, that threads and Fibers can share.
  #
  # @example
  #   cache = CudaGraph::Cache.new(max: 8, copies: 4) do |stream, length|
  #     CudaGraph::Buffer.new(length, dtype: :float32).tap { |buffer| stream.memset(buffer, 1) }
  #   end
  #   cache.with(100) { |executable, buffer| executable.launch && buffer.to_a }
  class Cache
    # @param max [Integer] the most keys to keep. Those that are lent out stay even beyond it
    # @param optimize [Boolean] as {Graph#instantiate} takes it
    # @param copies [Integer] how many can hold one key at once. With more than one, each copy has a stream of its own
    # @param share_scratch [Boolean] whether the first copies of all keys share a {ScratchPool}, the second another,
    #   and so on
    # @yield for each copy, when it is first needed, inside a capture
    # @yieldparam stream [Stream]
    # @yieldparam key [Object]
    # @yieldreturn [Object] state to keep with the executable, such as its buffers
    def initialize(max: 64, optimize: false, copies: 1, share_scratch: false, &block)
      Keywords.check_counts(max:, copies:)
      Keywords.check_flags(optimize:, share_scratch:)
      MainRactor.check
      @block = block || raise(ArgumentError, "Cache.new needs a block that captures the work for a key")
      @optimize = optimize
      @copies = copies
      @pools = share_scratch ? {} : nil
      @ledger = Ledger.new(max, copies)
    end

    # Lends a copy of the key's executable to the block, and captures one if none is free and there may be more.
    # Otherwise it waits for its turn. If there can be several, the copy's own stream is {Stream.current} in the block.
    # @yieldparam executable [GraphExecutable]
    # @yieldparam state [Object]
    # @return the block's value
    def with(key, &block)
      raise ArgumentError, "with needs a block" unless block

      borrowing do |loan|
        @ledger.request(loan, key)
        loan.wait
        copy_for(loan).lend(&block)
      end
    end

    # Captures all the copies that these keys still lack, so that no request has to. Each counts as a miss.
    # @param keys [Enumerable]
    # @return [self]
    def warm(keys)
      raise TypeError, "keys must be an Array or another Enumerable, not #{keys.class}" unless keys.is_a?(Enumerable)
      raise ArgumentError, "keys must have an end" if keys.respond_to?(:size) && keys.size == Float::INFINITY

      @ledger.check_open
      keys.each_entry { |key| @copies.times { break unless warm_one(key) } }
      self
    end

    # @return [Hash{Symbol => Integer}] `hits` and `misses`, which count copies, and `evictions` and `size`, which
    #   count keys
    def stats = @ledger.stats

    # Frees every key; one that is lent out, when it comes back.
    # @return [nil]
    def destroy!
      @ledger.close
      trim
      nil
    end

    # @return [Boolean] whether {#destroy!} has been called
    def destroyed? = @ledger.closed?

    # @return [String]
    def inspect = "#<#{self.class} #{@ledger&.snapshot&.map { |name, count| "#{name}: #{count}" }&.join(", ")}>"

    private

    def initialize_copy(_original)
      raise TypeError, "a #{self.class} cannot be copied"
    end

    # Freeing may wait for the device, so it is not done while interrupts are held off: that holds for a whole thread,
    # and a scheduler would run other Fibers meanwhile.
    def borrowing
      loan = Loan.new
      begin
        yield loan
      ensure
        Interrupts.completing { @ledger.release(loan) }
      end
    ensure
      trim
    end

    def warm_one(key)
      borrowing do |loan|
        @ledger.request_vacant(loan, key) && copy_for(loan).lend { |executable, _state| executable.upload }
      end
    end

    def copy_for(loan) = @ledger.copy_for(loan) || capture(loan)

    def capture(loan)
      state = nil
      graph = Graph.capture { |stream| state = @block.call(stream, loan.entry.key) }
      executable = graph.instantiate(optimize: @optimize, scratch: pool(loan.slot))
      @ledger.store(loan, Copy.new(executable, state, own_stream: @copies > 1)).tap { trim }
    end

    def pool(slot) = @pools && (@pools[slot] || ScratchPool.new.then { |made| @pools[slot] ||= made })

    def trim
      while (copies = @ledger.evict)
        copies.each(&:destroy!)
      end
      @pools&.each_value(&:destroy!) if destroyed? && @ledger.empty?
    end
  end
end
