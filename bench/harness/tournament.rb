# frozen_string_literal: true

require_relative "results"
require_relative "subprocess"

module Bench
  # Gives the contenders turns at each row, one at a time, so that drift in the machine's speed affects all alike.
  #
  # Two processes of one program differ by a few percent for as long as they live, so each heat has new ones.
  class Tournament
    MIN_ROUNDS = 3

    # A heat has up to `rounds`. Beyond the minimum, it starts none that would end after its share of what is left of
    # `seconds`, to judge by the one before.
    def initialize(workers, rows:, heats: 1, rounds: 20, seconds: 50)
      @workers = workers
      @heats = heats
      @rounds = rounds
      @seconds = seconds
      @results = Results.new(rows)
      @random = Random.new(1)
    end

    def run
      @workers.each { |worker| @results.descriptions[worker.name] = "did not start" }
      finish = Subprocess.now + @seconds
      @heats.downto(1).reduce(@workers) do |entrants, left|
        heat(entrants, Subprocess.now + ((finish - Subprocess.now) / left))
      end
      @results
    ensure
      @workers.each(&:stop)
    end

    private

    # Returns those that started, and have a row left.
    def heat(workers, deadline)
      entrants = start(workers)
      (1..@rounds).each do |count|
        started = Subprocess.now
        round(entrants)
        break if count * @heats >= MIN_ROUNDS && Subprocess.now - started > deadline - Subprocess.now
      end
      workers.reject(&:row).each(&:stop)
      entrants.reject { |worker| @results.failed?(worker.name, worker.row) }
    end

    def round(entrants)
      @results.rows.each do |row|
        takers = entrants.select { |worker| worker.takes?(row) }
        row.turn.repeats_in(@results.rounds).times do
          takers.shuffle(random: @random).each { |worker| take_turn(worker, row) }
        end
      end
      @results.rounds += 1
    end

    # Last first, so that Python imports its libraries while C++ compiles.
    def start(workers)
      started = workers.reverse.select { |worker| attempt(worker, worker.row) { worker.start } }
      started.reverse.select { |worker| attempt(worker, worker.row) { enrol(worker) } }
    end

    def enrol(worker)
      worker.ready?.tap { @results.descriptions[worker.name] = worker.description || "not installed" }
    end

    def take_turn(worker, row)
      return if @results.failed?(worker.name, row)

      samples = attempt(worker, row) { worker.measure(row, row.turn.warm_ups + row.turn.samples) }
      @results.add(worker.name, row, samples.drop(row.turn.warm_ups)) if samples
    end

    def attempt(worker, row)
      yield
    rescue Failure => e
      worker.stop
      @results.add_failure(worker.name, row, e.message)
      nil
    end
  end
end
