# frozen_string_literal: true

module Bench
  # One line of a table: a job for the workers, and its sizes. rows.rb says what each job does.
  class Row
    # The GPU has just served another process and the worker has just woken, so a turn's first samples are dropped.
    # A contender has `repeats` turns in each round, or only in the first `rounds` if that is given.
    Turn = Struct.new(:warm_ups, :samples, :repeats, :rounds) do
      def repeats_in(round) = rounds && round >= rounds ? 0 : repeats
    end
    SHORT_SAMPLES = Turn.new(2, 5, 1)
    LONG_SAMPLES = Turn.new(1, 2, 1)

    # A table's caption, and how many of what the workers report make one of its unit.
    Table = Struct.new(:caption, :scale)
    CALLS = Table.new("Microseconds for each call", 1e3)

    # The jobs whose count is how many of their results are right.
    COUNTING_ELEMENTS = %i[round_trip steps neighbours solve_file solve_poisson train encode
                           optimize_first optimize_cached serve serve_plain hold_scratch].freeze

    attr_reader :name, :title, :job, :calls, :table, :turn

    def initialize(name, title, job: name, nodes: 1, calls: 1, buffers: 1, elements: 1, table: CALLS,
                   turn: SHORT_SAMPLES)
      @name = name
      @title = title
      @job = job
      @nodes = nodes
      @calls = calls
      @buffers = buffers
      @elements = elements
      @table = table
      @turn = turn
    end

    def request(amount) = [job, @nodes, calls, amount, @buffers, @elements].join(" ")

    # The count that shows that a sample's work was all done, and done right.
    def expected_count(amount)
      last = amount + calls - 1
      case job
      when :set, :recapture_one then @nodes - 1 + last
      when :recapture_all then @nodes * last
      when :load_weights then 1
      when *COUNTING_ELEMENTS then @elements
      else @nodes * calls
      end
    end

    def figure(reported) = reported / table.scale / calls / (%i[capture instantiate].include?(job) ? @nodes : 1)
  end
end
