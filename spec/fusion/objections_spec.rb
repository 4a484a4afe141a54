# frozen_string_literal: true

require_relative "fusion_helpers"

RSpec.describe "What is not fused" do
  include FusionHelpers

  let(:wide) { FusionHelpers::WIDE }
  let(:x) { cells }

  # Why the block's work is not fused with a kernel before it, which has made `stepped(0...64, 1)` of `x`.
  def objection_after_step
    executable = fused { |stream| step(stream, x) && yield(stream) }.run
    expect(executable.optimized_graph.reasons.first).not_to be_fused
    objections(executable).first
  end

  def loop_objection(flag = ints(0))
    objection_after_step { |stream| stream.while_loop(flag) { |body| yield(body, flag) } }
  end

  it "says which blocks depend on one another, and where" do
    from, to = Array.new(2) { cells(wide) }
    executable = fused { |stream| step(stream, from, label: :first) && rotate(stream, from, to) }.run
    expect(objections(executable))
      .to match([/node 1 may depend on another block of node 0 "first", in a buffer of #{wide} uint32/])
    expect(to.to_a).to eq(rotated(stepped(0...wide, 1), 1))
  end

  it "says when two kernels need blocks of their own" do
    kernel = CudaGraph.compile("__global__ void k(int* x) { __syncthreads(); if (!threadIdx.x) x[blockIdx.x]++; }")[:k]
    counts = ints(*[0] * 128)
    executable = fused { |stream| [64, 128].each { |block| stream.launch(kernel, counts, grid: 128, block:) } }.run
    expect([objections(executable), counts.to_a]).to match([[/different shapes/], [2] * 128])
  end

  it "says when a kernel is full" do
    executable = fused { |stream| cells(wide).then { |all| 130.times { step(stream, all) } } }
    expect([objections(executable).compact,
            fusions(executable)]).to match([[/no room/], [[:thread, 128], [:thread, 2]]])
  end

  it "says when nothing would be gained" do
    large = Array.new(2) { CudaGraph::Buffer.new(64 << 20, dtype: :uint32) }
    executable = fused { |stream| large.each { |buffer| step(stream, buffer) } && stream.host { nil } }
    expect(objections(executable).first).to eq("one kernel is not expected to be faster")
  end

  it "says when an edge is part of a fork" do
    branches = [0, 32].map { |start| ->(stream) { step(stream, x.slice(start, 32)) } }
    expect(objection_after_step { |stream| stream.parallel(*branches) }).to include("a fork or a join")
    expect(x.to_a).to eq(stepped(0...64, 1, 1))
  end

  {
    /node 1 is of type :host/ => ->(stream) { stream.host { nil } },
    /node 1 \(step\) is launched cooperatively/ => ->(stream) { step(stream, x, cooperative: true) },
    /gaps between its rows/ => ->(stream) { stream.memset(x, 0, rows: 2, width: 4, pitch: 8) },
    /not within the card's own memory/ => lambda { |stream|
      stream.memcpy(from: x, to: CudaGraph::PinnedBuffer.new(64, dtype: :uint32))
    },
    /takes a Condition/ => lambda { |stream|
      condition = CudaGraph::Condition.new
      stream.launch(kernel(:set_condition), condition, 0, threads: 1)
      stream.if_then(condition)
    },
    /disabled or empty/ => ->(stream) { step(stream, x, n: 0) }
  }.each do |objection, work|
    it "says #{objection.inspect} of a node" do
      expect(objection_after_step { |stream| instance_exec(stream, &work) }).to match(objection)
    end
  end

  {
    /may signal or await other work/ => "__threadfence();",
    /uses %clock/ => "if (clock() == 1 && x[t] == 0) return;",
    /calls own, which uses its thread's indices/ => "t = own();",
    /only some threads may come to/ => "if (x[t] == 0) return; __syncthreads();",
    /printf/ => 'if (x[t] == 0) printf("zero");',
    /built for debugging/ => ["", "-G"]
  }.each do |objection, (code, *options)|
    it "says #{objection.inspect} of a kernel" do
      kernel = CudaGraph.compile(<<~CUDA, options:)[:k]
        __device__ __noinline__ int own() { return threadIdx.x; }
        __global__ void k(unsigned* x) { int t = threadIdx.x; #{code} x[t] = x[t] * 31u + 2; }
      CUDA
      expect(objection_after_step { |stream| stream.launch(kernel, x, threads: 64) }).to match(objection)
      expect(x.to_a).to eq(stepped(0...64, 1, 2))
    end
  end

  it "says that a cubin has no PTX" do
    target = "sm_#{CudaGraph::Device.current.compute_capability.delete(".")}"
    skip "the simulator runs no cubins" unless CudaGraph.backend == :cuda
    Dir.mktmpdir do |folder|
      File.binwrite(path = "#{folder}/k.cubin", Images::Nvrtc.compile(Images::ANSWER, target).last)
      expect(objection_after_step do |s|
               s.launch(CudaGraph.load(path)[:answer], ints(0), threads: 1)
             end).to match(/no PTX/)
    end
  end

  it "says that a loop is fused with its body alone, or why not" do
    expect(loop_objection { |body, flag| body.memset(flag) }).to include("fused with its body alone")
    expect([loop_objection { |body| step(body, x) }, loop_objection(pinned_ints(0)) do |body, flag|
                                                       add(body, flag, 0)
                                                     end])
      .to all(include("uses pinned memory, or does not write its own flag"))
    expect(loop_objection { |body| step(body, x, priority: -1) }).to match(/not fused with its body: .*a priority/)
    condition = CudaGraph::Condition.new
    expect(objection_after_step { |stream| stream.while_loop(condition) { |body| step(body, x) } })
      .to include("it tests a Condition")
  end
end
