# frozen_string_literal: true

RSpec.describe "Exiting", :subprocess do
  # A host block never ends, and 20 replays wait behind it.
  let(:pending_work) do
    <<~RUBY
      x = ints(0)
      started = Queue.new
      executable = GraphCapture.capture { |stream| stream.host { started.close && sleep } && add(stream, x, 1) }
      executable.launch(times: 20)
      started.pop
    RUBY
  end

  def ending(source, **options)
    outcome = in_process(source, deadline: 20, **options)
    [outcome.status.exitstatus || Signal.signame(outcome.status.termsig), outcome.err]
  end

  {
    "the end of the script" => ["", 0, ""],
    "exit" => ["exit 3", 3, ""],
    "exit!" => ["exit! 4", 4, ""],
    "an uncaught exception" => ["raise 'mine'", 1, /\A.*mine \(RuntimeError\)\n\z/],
    "SIGTERM during a wait" => ["Thread.new { sleep 0.05; Process.kill(:TERM, $$) }; x.to_a", "TERM", ""],
    "exit in the middle of a capture" => ["Graph.capture { |s| s.if_then(x) { exit 5 } }", 5, ""],
    "exit with threads that wait, launch and instantiate" => [<<~RUBY, 6, ""]
      Thread.new { x.to_a }
      Thread.new { executable.launch(times: 10_000) }
      Thread.new { kept = []; loop { kept << executable.source_graph.instantiate; sleep 0.001 } }
      sleep 0.2
      exit 6
    RUBY
  }.each do |way, (source, status, err)|
    it "keeps the status of #{way}, with launches and host blocks pending" do
      expect(ending("#{pending_work}#{source}")).to match([status, err])
    end
  end

  it "does not wait for a kernel that is still running" do
    expect(ending("kernel(:churn).launch(Buffer.new(4), 2**31 - 1, threads: 1); exit 7")).to eq([7, ""])
  end

  it "keeps the status and the output while a compile that was abandoned is still running" do
    outcomes = [0.05, 0.2, 0.4].map do |seconds|
      in_process(<<~RUBY, deadline: 20)
        source = Array.new(3000) { |n| "__global__ void k\#{n}_\#{$$}(float* x) { *x = sinf(*x) * \#{n}; }" }.join("\n")
        kernel(:add)
        $stdout.sync = false
        begin
          Timeout.timeout(#{seconds}) { CudaGraph.compile(source) }
        rescue Timeout::Error
          print "abandoned"
          exit 8
        end
      RUBY
    end
    expect(outcomes.map { |outcome| [outcome.status.exitstatus, outcome.out, outcome.err] })
      .to all(eq([8, "abandoned", ""]))
  end

  it "lets an at_exit block launch, run host blocks and read" do
    expect(in_process(<<~RUBY)).to have_attributes(out: "host\n[2]\n", err: "", status: be_success)
      x = ints(1)
      at_exit { p add(Stream.default.host { puts "host" }, x, 1) && x.to_a }
    RUBY
  end

  it "reports the blocks that were skipped when their thread was killed, and runs later ones" do
    expect(value_from(<<~RUBY)).to match([/host block was skipped/, [:ran]])
      started = Queue.new
      stream = Stream.new.host { (started << Thread.current) && sleep }
      started.pop.kill.join
      ran = []
      [refusal { stream.synchronize }.message, stream.host { ran << :ran }.synchronize && ran]
    RUBY
  end
end
