# frozen_string_literal: true

RSpec.describe CudaGraph::Matchers do
  let(:x) { ints(0) }
  let(:y) { ints(0) }
  let(:graph) do
    capture do |stream|
      stream.memset(x, 1, label: :start)
      stream.parallel(->(a) { append(a, x, 2, label: :left) },
                      ->(b) { b.if_then(ints(1)) { |body| append(body, y, 3, label: :inner) } })
      stream.embed(capture { |child| add(child, x, 1, label: :last) })
    end
  end

  def fail_with(message) = raise_error(RSpec::Expectations::ExpectationNotMetError, message)

  it "have_nodes counts the types named, nested nodes included, and shows the graph" do
    expect([graph, graph.instantiate]).to all(have_nodes(kernel: 3, if: 1, memcpy: 0))
    expect { expect(graph).to have_nodes(kernel: 2, memset: 1) }
      .to fail_with(/but it has kernel: 3, memset: 1\n  0 memset :start .*\n  1 kernel append :left after 0 /)
    expect { have_nodes(kernels: 0) }.to raise_error(ArgumentError, /kernel, memcpy.*not of kernels/)
  end

  it "launch_kernel counts the nodes that launch a kernel" do
    expect(graph).to launch_kernel(:append).times(2).and launch_kernel(kernel(:add))
    expect(graph).not_to launch_kernel("saxpy")
    expect { expect(graph).to launch_kernel(:add).times(2) }.to fail_with(/launch add in 2 nodes, but it does in 1/)
    expect { expect(graph).to launch_kernel(:saxpy) }.to fail_with(/launch saxpy, but no node does/)
  end

  it "run_node follows paths, into bodies and children" do
    expect(graph).to run_node(:start).before(:inner).and run_node(:inner).before("last").and run_node(graph[1])
    expect(graph).not_to run_node(:left).before(:inner)
    expect { expect(graph).to run_node(:left).before(:inner) }.to fail_with(/no path of edges orders them/)
    expect { expect(graph).to run_node(:last).before(:start) }.to fail_with(/it runs after/)
    expect { expect(graph).not_to run_node(:left).before(:typo) }.to fail_with(/it has no :typo/)
  end

  describe "be_race_free" do
    it "passes an ordered graph, changing no buffer and running no host block" do
      calls = 0
      graph.add_host(after: graph.nodes.last) { calls += 1 }
      expect(graph).to be_race_free
      expect([x[0], y[0], calls]).to eq([0, 0, 0])
    end

    it "fails on a missing edge, and leaves nothing to raise later" do
      expect { expect(graph.remove_edge(:start, :left)).to be_race_free }.to fail_with(/"start".*"left"/m)
      expect(x[0]).to eq(0)
    end

    it "fails on a race in shared memory, and raises any other fault" do
      racy = CudaGraph.compile(<<~CUDA)[:racy]
        __global__ void racy(int* x) { __shared__ int s[64]; s[threadIdx.x] = *x + threadIdx.x; x[0] += s[63 - threadIdx.x]; }
      CUDA
      expect(capture { racy.launch(x, threads: 64) }).not_to be_race_free
      expect { expect(capture { racy.launch(nil, threads: 1) }).to be_race_free }.to raise_error(CudaGraph::KernelFault)
    end
  end

  it "be_updatable_from asks without updating" do
    old, same, other = [[x, 1], [y, 1], [y, 2]].map { |to, count| capture { |s| count.times { s.memset(to, 5) } } }
    executable = old.instantiate
    expect([old, executable]).to all(be_updatable_from(same))
    expect { expect(executable).to be_updatable_from(other) }.to fail_with(/has 2 nodes but the executable's has 1/)
    expect([executable.run && x[0], y[0]]).to eq([5, 0])
  end

  it "hold_values compares as stored or within an absolute tolerance, and shows the first differences" do
    values = floats(0.1, Float::NAN, Float::INFINITY, 1000)
    expect(values).to hold_values([0.1, Float::NAN, Float::INFINITY, 1000])
    expect(values).to hold_values([0.2, Float::NAN, Float::INFINITY, 1000.1]).within(0.11)
    expect(values).not_to hold_values([0.1, 0, Float::INFINITY, 1000]).within(1)
    expect { expect(ints(*1..8)).to hold_values([1, 0, 3, 4, 5, 6, 7, 9]) }
      .to fail_with(/2 of its 8 elements differ:\n  \[1\] is 2, not 0\n  \[7\] is 8, not 9/)
    expect { expect(x).to hold_values([0, 0]) }.to fail_with(/has 1 elements, not 2/)
  end

  describe "run_on" do
    it "compiles a program's source again for the card" do
      program = CudaGraph.compile("__global__ void total(int* x) { *x = __reduce_add_sync(~0u, *x); }")
      expect(program).to run_on("sm_86")
      expect { expect(capture { program[:total].launch(x, threads: 32) }).to run_on("sm_75") }
        .to fail_with(/__reduce_add_sync/)
    end

    it "judges PTX by its target" do
      verdicts = Dir.mktmpdir do |folder|
        File.write("#{folder}/k.ptx", ".version 8.0\n.target sm_80\n.address_size 64\n.visible .entry k() { ret; }")
        program = CudaGraph.load("#{folder}/k.ptx")
        %w[sm_75 sm_80 sm_120].map { |card| run_on(card).matches?(program) }
      end
      expect(verdicts).to eq([false, true, true])
    end

    it "holds a graph to the card's shared memory" do
      large = capture { kernel(:add).launch(x, 1, threads: 1, shared_memory: 65 << 10) }
      expect(large).to run_on("sm_86")
      expect { expect(large).to run_on("sm_75") }.to fail_with(/66560 bytes of shared memory, but that card has 65536/)
      expect { expect(large).to run_on("h100") }.to raise_error(ArgumentError, /sm_86/)
    end
  end

  it "comes with set-up that skips :gpu examples and keeps each failure to its own example" do
    env = { "CUDA_GRAPH_BACKEND" => ("simulator" if CudaGraph::Device.available?) }
    outcome = run_script(<<~RUBY, prelude: false, env:)
      require "cuda_graph/rspec"
      RSpec.describe "a suite" do
        let(:poke) { CudaGraph.compile("__global__ void poke(int* x) { *x = 1; }")[:poke] }
        let(:buffer) { CudaGraph::Buffer.new(4) }
        it("faults") { 2.times { poke.launch(nil, threads: 1, stream: CudaGraph::Stream.new) } }
        it("abandons a capture") { CudaGraph::Stream.new.begin_capture }
        it("is clean") { expect(poke.launch(buffer, threads: 1) && buffer).to hold_values([1, 0, 0, 0]) }
        it("needs a GPU", :gpu) { raise }
      end
      RSpec::Core::Runner.run(%w[--options /dev/null --order defined --format documentation])
    RUBY
    expect(outcome.out).to include("faults (FAILED - 1)", "needs a real GPU", "4 examples, 1 failure, 1 pending")
    expect(outcome.err).to eq("")
  end
end
