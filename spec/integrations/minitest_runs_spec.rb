# frozen_string_literal: true

RSpec.describe "A run of Minitest", :subprocess do
  # On the simulator everywhere, since a GPU does not outlive a fault.
  def run_tests(source, backend: "simulator")
    env = { "CUDA_GRAPH_BACKEND" => backend, "PARALLEL_WORKERS" => nil, "MT_NO_PLUGINS" => "1" }
    run_script(<<~RUBY, prelude: false, env:)
      require "minitest/autorun"
      require "cuda_graph/minitest"
      def poke = $poke ||= CudaGraph.compile("__global__ void poke(int* x) { *x = 1; }")[:poke]
      def poked = CudaGraph::Buffer.new(2, dtype: :int32).tap { |x| poke.launch(x, threads: 1) }
      #{source}
    RUBY
  end

  def errors(outcome) = outcome.out.scan(/^\w+#test_(\w+):\n([\w:]+): /).to_h

  it "keeps each failure to its own test" do
    outcome = run_tests(<<~RUBY)
      class Suite < Minitest::Test
        def self.runnable_methods = super.sort
        def test_1_fault = 2.times { poke.launch(nil, threads: 1, stream: CudaGraph::Stream.new) }
        def test_2_host_block = CudaGraph::Stream.new.host { raise IOError }
        def test_3_capture = CudaGraph::Stream.new.begin_capture
        def test_4_clean = assert_holds_values([1, 0], poked)
        def test_5_gpu = skip_without_gpu || raise
      end
    RUBY
    expect(errors(outcome)).to eq("1_fault" => "CudaGraph::KernelFault", "2_host_block" => "IOError")
    expect(outcome).to have_attributes(out: /5 runs, 1 assertions, 0 failures, 2 errors, 1 skips/, err: "")
  end

  it "gives a test the fault of a Fiber that it ran under a scheduler", :async do
    outcome = run_tests(<<~RUBY)
      require "async"
      class Suite < Minitest::Test
        def self.runnable_methods = super.sort
        def test_1_fault = Async { poke.launch(nil, threads: 1) }.wait
        def test_2_clean = assert_holds_values([1, 0], poked)
      end
    RUBY
    expect(errors(outcome)).to eq("1_fault" => "CudaGraph::KernelFault")
  end

  it "fails only the later tests that use a device, once a GPU has had a fault", :gpu do
    outcome = run_tests(<<~RUBY, backend: "cuda")
      class Suite < Minitest::Test
        def self.runnable_methods = super.sort
        def test_1_clean = assert_holds_values([1, 0], poked)
        def test_2_fault = poke.launch(nil, threads: 1)
        def test_3_plain = pass
        def test_4_device = poked.to_a
      end
    RUBY
    expect(errors(outcome)).to eq("2_fault" => "CudaGraph::KernelFault", "4_device" => "CudaGraph::KernelFault")
    expect(outcome.out).to include("4 runs, 2 assertions, 0 failures")
  end

  it "keeps apart threads that share a stream, while one's failures are still to be raised" do
    outcome = run_tests(<<~RUBY)
      Minitest.parallel_executor = Minitest::Parallel::Executor.new(2)
      QUEUED, SETTLED = Queue.new, Queue.new
      class Suite < Minitest::Test
        parallelize_me!
        def after_teardown = super.tap { SETTLED.close }

        def test_fault
          poke.launch(nil, threads: 1)
          CudaGraph::Stream.new.host { raise IOError }
          QUEUED.close && SETTLED.pop
        end

        def test_clean = QUEUED.pop || assert_holds_values([1, 0], poked)
      end
    RUBY
    expect(errors(outcome).keys).to eq(["fault"])
    expect(outcome.out).to include("2 runs, 1 assertions, 0 failures, 1 errors")
  end

  it "fails only the tests that use a device, in a process that was forked after first use" do
    outcome = run_tests(<<~RUBY)
      class Suite < Minitest::Test
        def test_plain = pass
        def test_device = poked
      end
      poke
      child = fork { exit!(Minitest.run(ARGV).tap { $stdout.flush }) }
      Process.wait(child) && exit!
    RUBY
    expect(errors(outcome)).to eq("device" => "CudaGraph::ForkError")
    expect(outcome.out).to include("2 runs, 1 assertions")
  end

  describe "with Rails' forked workers" do
    before { skip "needs the activesupport gem" if Gem.find_files("active_support.rb").empty? }

    def run_in_rails(loading)
      run_tests(<<~RUBY)
        require "active_support"
        require "active_support/test_case"
        ActiveSupport::TestCase.parallelize(workers: 2)
        PARENT = Process.pid
        #{loading}
        class Suite < ActiveSupport::TestCase
          test("fault") { assert poke.launch(nil, threads: 1) }
          60.times { |n| test("clean \#{n}") { assert_holds_values [1, 0], poked } }
          test("place") { assert $stdout.syswrite(Process.pid == PARENT ? "in the parent" : "in a worker") }
        end
      RUBY
    end

    it "gives each worker a back end" do
      outcome = run_in_rails("")
      expect(errors(outcome)).to eq("fault" => "CudaGraph::KernelFault")
      expect(outcome.out).to include("in a worker", "62 runs, 62 assertions, 0 failures")
    end

    it "says so and stays in one process, if kernels were compiled on loading" do
      outcome = run_in_rails("poke")
      expect(errors(outcome)).to eq("fault" => "CudaGraph::KernelFault")
      expect(outcome).to have_attributes(out: /in the parent.*62 runs, 62 assertions, 0 failures/m, err: /one process/)
    end
  end
end
