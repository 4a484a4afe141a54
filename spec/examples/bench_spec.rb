# frozen_string_literal: true

require_relative "../../bench/harness/report"
require_relative "../../bench/harness/targets"
require_relative "../../bench/harness/tournament"
require_relative "../../bench/jobs/lineup"
require_relative "../../bench/jobs/service/lineup"
require_relative "support/scripts"

RSpec.describe "rake bench" do
  include Scripts

  let(:replay) { Bench::Row.new(:replay, "a replay", calls: 50) }
  let(:launch) { Bench::Row.new(:launch, "a launch", calls: 50) }

  # A worker that evaluates `answer` for each request.
  def scripted(name, answer, greeting: "ready scripted", **options)
    script = "$stdout.sync = true; puts #{greeting.inspect}; " \
             "$stdin.each_line.with_index { |line, index| job = line.split.first; puts(#{answer}) }"
    Bench::Worker.new(name, **options) { [RbConfig.ruby, "--disable-gems", "-e", script] }
  end

  def play(*workers, rows: [replay, launch]) = Bench::Tournament.new(workers, rows:, rounds: 1).run

  it "says that it needs a GPU on the simulator" do
    expect(run_script("bench/run.rb", env: { "CUDA_GRAPH_BACKEND" => "simulator" }))
      .to have_attributes(status: 1, out: "", err: include("needs an NVIDIA GPU"))
  end

  it "names the rows that there are when asked for another" do
    expect(run_script("bench/run.rb", env: { "BENCH_ROWS" => "replay*, lunch" }))
      .to have_attributes(status: 1, err: include("BENCH_ROWS: lunch matches none of replay, replay_100"))
  end

  describe "with this gem as the contender" do
    def small(job, **sizes) = Bench::Row.new(job, job.name, turn: Bench::Row::Turn.new(1, 1, 1), **sizes)

    def expect_figures(workers, rows)
      results = play(*workers, rows:)

      expect(results.failures).to eq({})
      expect(workers.product(rows).map { |worker, row| results.median(worker.name, row) }).to all(be_a(Float))
    end

    let(:chains) { %i[chains chains_queued].map { |job| small(job, nodes: 6, buffers: 2, elements: 300, calls: 3) } }

    it "gets the right count for every job" do
      shrunk = [small(:gemm, calls: 2, buffers: 3, elements: 4), small(:round_trip, elements: 200_000), *chains]

      expect_figures([Bench::Contenders.ruby], Bench::Rows::CALLS.reject { _1.job == :gemm } + shrunk)
    end

    it "gets the right count for the fusion rows, plain, unfused and fused" do
      rows = [small(:steps, nodes: 8, calls: 2, elements: 1100), small(:neighbours, nodes: 12, calls: 2, elements: 512)]

      expect_figures(%i[ruby unfused optimized].map { Bench::Contenders.public_send(_1) }, rows + chains)
    end

    it "gets the right answers from the whole jobs, in every way" do
      rows = [small(:solve_poisson, elements: 64), small(:solve_poisson, elements: 81),
              small(:train, calls: 5, elements: 49), small(:encode, buffers: 4, elements: 32)]

      expect_figures(Bench::Lineup.contenders(rows, "unused.mtx").first(4), rows)
    end

    it "times the optimizer with an empty cache and with a full one" do
      turn = Bench::Row::Turn.new(0, 1, 1)
      rows = [Bench::Row.new(:optimize_first, "the encoder", buffers: 4, elements: 32, turn:),
              Bench::Row.new(:optimize_cached, "a chain", nodes: 5, buffers: 0, elements: 300, turn:)]

      expect_figures(Bench::Lineup.contenders(rows, "unused.mtx").select { _1.name == "optimized" }, rows)
    end

    it "gets the right answers from the jobs of a service, and sees what sharing scratch saves", :simulator do
      rows = [small(:serve, calls: 8, buffers: 2, elements: 32), small(:hold_scratch, buffers: 3, elements: 32),
              small(:load_weights, elements: 32)]
      left_out = ["copies: 1", "own scratch", "Python safetensors"]
      results = Dir.mktmpdir do |folder|
        play(*Bench::Service.contenders(rows, folder).reject { left_out.include?(_1.name) }, rows:)
      end

      expect(results.failures).to eq({})
      expect([results.median("copies: 4", rows[0]), results.median("Safetensors.load", rows[2])]).to all(be_positive)
      expect(results.ratio(["shared scratch", rows[1]], ["the longest alone", rows[1]])).to be_between(1, 1.1)
    end

    it "loses only the row whose matrix cannot be read" do
      rows = [small(:solve_file), small(:train, elements: 49)]
      results = play(Bench::Lineup.contenders(rows, "missing.mtx").first, rows:)

      expect(results.failures).to match(["kernel by kernel", rows.first] => include("cannot read the file"))
      expect(results.median("kernel by kernel", rows.last)).to be_positive
    end
  end

  describe "the verdicts" do
    # The lines of the report, for figures given as { row => { contender => figure } }.
    def verdicts(figures)
      results = Bench::Results.new(Bench::Rows::ALL + Bench::Lineup::ROWS + Bench::Service::ROWS)
      figures.each { |row, cells| cells.each { |name, figure| results.add(name, results.row(row), [figure]) } }
      targets = Bench::Targets::ALL + Bench::Lineup::TARGETS + Bench::Service::TARGETS
      Bench::Report.new(results, targets).to_s.squeeze(" ")
    end

    it "hold a ratio to its limit" do
      expect(verdicts(replay: { "C++" => 2.0, "cuda_graph" => 2.38 }, launch: { "C++" => 2.0, "cuda_graph" => 2.52 }))
        .to include("| replay | at most 1.2 × C++ | 1.190 × | met |",
                    "| launch | at most 1.25 × C++ | 1.260 × | MISSED |",
                    "| capture | at most 2 × C++ | - | not measured |")
    end

    it "allow a replay 5% over CuPy and 10% over cuda.core, and nothing over PyTorch" do
      rivals = { "CuPy" => 1.0, "cuda.core" => 1.0, "PyTorch" => 1.0 }

      expect(verdicts(replay: { **rivals, "cuda_graph" => 1.04 }, replay_times: { **rivals, "cuda_graph" => 1.11 }))
        .to include("| replay | at most 1.05 × CuPy | 1.040 × | met |",
                    "| replay | at most 1.1 × cuda.core | 1.040 × | met |",
                    "| replay | faster than PyTorch | 1.040 × PyTorch | MISSED |",
                    "| replay_times | at most 1.05 × CuPy | 1.110 × | MISSED |",
                    "| replay_times | at most 1.1 × cuda.core | 1.110 × | MISSED |")
    end

    it "compare with the fastest rival, and are not met while one is missing" do
      rivals = { "cuda_graph" => 2.0, "CuPy" => 2.5 }

      expect(verdicts(launch: { **rivals, "PyTorch" => 8.0 }, instantiate: rivals))
        .to include("| 0.800 × CuPy | met |", "| 0.800 × CuPy | not measured |")
      expect(verdicts(launch: { **rivals, "CuPy" => 1.0 })).to include("| 2.000 × CuPy | MISSED |")
    end

    it "judge the optimizer by its own figures" do
      figures = { "cuda_graph" => 100.0, "fuse: false" => 24.0, "optimized" => 25.0, "torch.compile" => 20.0 }

      expect(verdicts(chain_4M: figures, neighbours_1K: figures, steps_4M: figures, pair_256: figures))
        .to include("| chain_4M | at least 10 times faster than cuda_graph | 4.000 times | MISSED |",
                    "| neighbours_1K | at least 3.5 times faster than cuda_graph | 4.000 times | met |",
                    "| steps_4M | at most 1.2 × torch.compile | 1.250 × | MISSED |",
                    "| pair_256 | at most 1.03 × cuda_graph, fuse: false | 1.042 × fuse: false | MISSED |")
    end

    it "judge the whole jobs, and the time to optimize" do
      figures = { "one graph" => 125.0, "fuse: false" => 99.0, "optimized" => 100.0, "torch.compile" => 110.0 }

      expect(verdicts(encoder_16: figures, first_chain: figures, cached_chain: figures))
        .to include("| encoder_16 | at least 1.3 times faster than one graph | 1.250 times | MISSED |",
                    "| 0.909 × torch.compile | met |", "| 1.010 × fuse: false | met |",
                    "| under 500 ms | 100.0 ms | met |", "| under 50 ms | 100.0 ms | MISSED |")
    end

    it "judge the jobs of a service" do
      expect(verdicts(service_threads_16: { "copies: 1" => 500.0, "copies: 4" => 200.0 },
                      service_scratch: { "the longest alone" => 200.0, "shared scratch" => 230.0 },
                      service_weights: { "Python safetensors" => 20.0, "Safetensors.load" => 23.0 }))
        .to include("than copies: 1 | 2.500 times | met |", "at most 1.1 × the longest alone | 1.150 × | MISSED |",
                    "at most 1.2 × Python safetensors | 1.150 × | met |")
    end

    it "see growth, and one object in 500 replays" do
      expect(verdicts(set_100: { "cuda_graph" => 1.0 }, set_10000: { "cuda_graph" => 1.5 },
                      objects: { "cuda_graph" => 0.002 }))
        .to include("its own set_100 | 1.500 × | MISSED |", "| 0.002 objects | MISSED |")
    end
  end

  it "reports the median for each call, without the warm-ups" do
    results = play(scripted("a", '"sample " + [1, 1, 9, 2, 4, 3, 70][index].to_s + "00000 50"'), rows: [replay])

    expect(results.median("a", replay)).to eq(8.0)
  end

  it "keeps a ratio steady while the machine flips between two speeds" do
    results = Bench::Results.new([replay])
    [[1.0, 1.5], [1.0, 1.5], [1.0, 3.0], [2.0, 3.0], [2.0, 3.0]].each do |pair|
      %w[base other].zip(pair) { |name, figure| results.add(name, replay, [figure]) }
    end

    expect([results.median("base", replay), results.median("other", replay)]).to eq([1.0, 3.0])
    expect(results.ratio(["other", replay], ["base", replay])).to eq(1.5)
  end

  it "pools the samples of a new process for each heat" do
    results = Bench::Tournament.new([scripted("a", %("sample " + ((index + 1) * 50_000).to_s + " 50"))],
                                    rows: [replay], heats: 3, rounds: 1).run

    expect([results.rounds, results.median("a", replay)]).to eq([3, 5.0])
  end

  it "keeps the worker of a single row for all heats, and loses only that row if it cannot start" do
    workers = [scripted("a", %("sample " + ((index + 1) * 50_000).to_s + " 50"), row: replay),
               scripted("a", "nil", greeting: "no compiler", row: launch, start_seconds: 0)]
    results = Bench::Tournament.new(workers, rows: [replay, launch], heats: 3, rounds: 1).run

    expect(results.median("a", replay)).to eq(12.0)
    expect(results.failures).to match(["a", launch] => include("no compiler"))
  end

  it "gives a row turns only in as many rounds as it asks for" do
    once = Bench::Row.new(:replay, "a replay", turn: Bench::Row::Turn.new(0, 1, 1, 1))
    results = Bench::Tournament.new([scripted("a", '"sample " + (index + 1).to_s + "000 1"')], rows: [once]).run

    expect([results.rounds, results.median("a", once)]).to eq([20, 1.0])
  end

  it "prints microseconds, and ratios to the first contender" do
    results = play(scripted("base", '"sample 100000 50"'),
                   scripted("other", 'job == "replay" ? "sample 150000 50" : "unsupported"'))

    expect(Bench::Report.new(results).to_s.squeeze(" "))
      .to include("a replay | 2.00 | 3.00 |", "a launch | 2.00 | - |", "a replay | 1.50 |", "a launch | - |")
  end

  it "refuses a time whose work did not all run" do
    results = play(scripted("a", '"sample 1000 49"'), rows: [replay])

    expect(results.median("a", replay)).to be_nil
    expect(Bench::Report.new(results).to_s).to include("the counter is 49, but the work should leave 50")
  end

  it "reports a crash with its cause, and goes on to the next row" do
    results = play(scripted("a", 'job == "replay" ? abort("out of memory") : "sample 50000 50"'))

    expect(results.failures).to match(["a", replay] => include("exit 1", "out of memory"))
    expect(results.median("a", launch)).to eq(1.0)
  end

  it "gives up on a worker that hangs, and goes on to the next" do
    results = play(scripted("a", "sleep", answer_seconds: 0.1), scripted("b", '"sample 50000 50"'), rows: [replay])

    expect(results.failures).to eq(["a", replay] => "no answer in time")
    expect(results.median("b", replay)).to eq(1.0)
  end

  it "reports a contender that cannot be built" do
    command = [RbConfig.ruby, "-e", 'abort "no such header"']
    results = play(Bench::Worker.new("a") { Bench::Subprocess.run(command, seconds: 60) })

    expect(Bench::Report.new(results).to_s).to include("a failed to start", "no such header")
  end

  it "passes over a library that is not installed" do
    results = play(scripted("a", "nil", greeting: "absent"))

    expect(results).to have_attributes(descriptions: { "a" => "not installed" }, failures: {})
  end
end
