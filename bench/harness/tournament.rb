# frozen_string_literal: true

require_relative "results"
require_relative "subprocess"

module Bench
  # Gives the contenders turns at each row, one at a time, so that drift in the machine's speed affects all alike.
  #
  # Two processes of one program differ by a few percent for as long as they live, so each heat has new ones.
  class Tournament
    MIN_ROUNDS = 3

    # A heat has up to `rounds`. Beyond the minimum, it starts none that would end after its share of `seconds`, to
    # judge by the one before.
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
      (1..@heats).reduce(@workers) { |entrants, _| heat(entrants) }
      @results
    end

    private

    # Returns those that started.
    def heat(workers)
      deadline = Subprocess.now + @seconds.fdiv(@heats)
      entrants = start(workers)
      (1..@rounds).each do |count|
        started = Subprocess.now
        round(entrants)
        break if count * @heats >= MIN_ROUNDS && Subprocess.now - started > deadline - Subprocess.now
      end
      entrants
    ensure
      workers.each(&:stop)
    end

    def round(entrants)
      @results.rows.each do |row|
        row.turn.repeats.times { entrants.shuffle(random: @random).each { |worker| take_turn(worker, row) } }
      end
      @results.rounds += 1
    end

    # Last first, so that Python imports its libraries while C++ compiles.
    def start(workers)
      started = workers.reverse.select { |worker| attempt(worker, nil) { worker.start } }
      started.reverse.select { |worker| attempt(worker, nil) { enrol(worker) } }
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
