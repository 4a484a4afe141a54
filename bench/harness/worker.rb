# frozen_string_literal: true

require_relative "subprocess"

module Bench
  # One contender's long-lived process. It speaks in lines:
  #
  #   at the start                              -> "ready DESCRIPTION", or "absent" if its library is not installed
  #   "JOB NODES CALLS AMOUNT BUFFERS ELEMENTS" -> "sample NANOSECONDS COUNTER", or "unsupported"
  #
  # On any error it prints the cause and exits. A fresh process then takes the remaining rows, so that a broken
  # capture or a sticky CUDA error cannot spoil them.
  class Worker
    LAST_WORDS = 12
    MAX_AMOUNT = 100_000 # Keeps the counter within 32 bits.

    attr_reader :name, :row, :description

    # The block returns the command, and may build it first.
    #
    # @param row [Row, nil] the only row that it takes. Such a worker is slow to prepare, so a contender has one for
    #   each row, all of one name. They prepare side by side, and last for all heats.
    def initialize(name, row: nil, start_seconds: 40, answer_seconds: 10, &command)
      @name = name
      @row = row
      @start_seconds = start_seconds
      @answer_seconds = answer_seconds
      @build = command
      @amount = 1
    end

    # Returns at once, so that slow imports overlap.
    def start
      return @process if @process

      @description = nil
      @command ||= @build.call
      @process = Subprocess.new(@command)
      @start_deadline = Subprocess.now + @start_seconds
    end

    # Waits for it to start. False if its library is not installed.
    def ready?
      return true if @description

      deadline = [@start_deadline, Subprocess.now + 1].max # Waiting for another worker may have used up its time.
      @description = answer(/\A(?:ready (.+)|absent)\z/, deadline)[1]
      !@description.nil?
    end

    def takes?(row) = @row.nil? || @row == row

    # The figures of `count` samples taken back to back, or nil if the library has no such operation.
    def measure(row, count)
      restart unless @process
      amounts = Array.new(count) { @amount = (@amount + row.calls) % MAX_AMOUNT }
      @process.write_lines(amounts.map { |amount| row.request(amount) })
      deadline = Subprocess.now + @answer_seconds
      samples = amounts.map { |amount| read_sample(row, amount, deadline) }
      samples if samples.all?
    rescue Failure
      stop
      raise
    end

    def stop
      @process&.stop
      @process = nil
    end

    private

    def restart
      start
      ready?
    end

    def read_sample(row, amount, deadline)
      nanoseconds, count = answer(/\A(?:sample (\d+) (-?\d+)|unsupported)\z/, deadline).captures
      return unless nanoseconds

      expected = row.expected_count(amount)
      raise Failure, "the counter is #{count}, but the work should leave #{expected}" unless count.to_i == expected

      row.figure(nanoseconds.to_i)
    end

    # Other lines are a library's warnings, or the cause of an exit.
    def answer(pattern, deadline)
      noise = []
      while (line = @process.read_line(deadline))
        return pattern.match(line) if pattern.match?(line)

        noise << line
      end
      raise Failure, "the worker ended (#{@process.wait(deadline)})"
    rescue Failure => e
      raise Failure, [e.message, *abridge(noise)].join("\n")
    end

    # Ruby names the cause first, and Python last.
    def abridge(lines)
      lines.length > 2 * LAST_WORDS ? [*lines.first(LAST_WORDS), "...", *lines.last(LAST_WORDS)] : lines
    end
  end
end
