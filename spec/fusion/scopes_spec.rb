# frozen_string_literal: true

require_relative "fusion_helpers"

RSpec.describe "Fusing" do
  include FusionHelpers

  let(:wide) { FusionHelpers::WIDE }

  it "makes one kernel without barriers of work that stays within each thread, whatever its blocks" do
    x = cells(wide)
    executable = fused { |stream| [256, 64, 96].each { |block| step(stream, x, block, block:, label: block) } }.run
    graph = executable.optimized_graph
    expect(x.to_a).to eq(stepped(0...wide, 256, 64, 96))
    expect(graph.fusions).to match([have_attributes(scope: :thread, loop?: false,
                                                    nodes: executable.source_graph.nodes)])
    expect(graph).to have_attributes(kernel_count: 1, node_count: 3)
    expect(graph.reasons).to match([have_attributes(fused?: true, fusion_objection: nil, kind: :memory)] * 2)
  end

  it "puts a block's barrier where the work stays within each block" do
    x, y = Array.new(2) { cells(wide) }
    executable = fused do |stream|
      step(stream, x, block: 128)
      stream.launch(own(:mirror), x, y, threads: wide, block: 128)
    end.run
    expect([fusions(executable),
            y.to_a]).to eq([[[:block, 2]], stepped(0...wide, 1).each_slice(128).flat_map(&:reverse)])
  end

  it "has one block play small work of any kind" do
    x, y = Array.new(2) { cells(600) }
    executable = fused { |stream| 3.times { rotate(stream, x, y) && rotate(stream, y, x) } }.run
    expect([fusions(executable), x.to_a]).to eq([[[:block, 6]], rotated([*0...600], 6)])
  end

  it "takes in memsets, copies and the kernels of other programs" do
    x, y = Array.new(2) { cells }
    namesake = CudaGraph.compile("__global__ void step(unsigned* x) { x[threadIdx.x] += threadIdx.x; }")[:step]
    executable = fused do |stream|
      stream.memset(x, 5)
      stream.launch(namesake, x, threads: 64)
      stream.memcpy(from: x, to: y)
      step(stream, y)
    end.run
    expect([fusions(executable), x.to_a, y.to_a]).to eq([[[:thread, 4]], [*5...69], stepped(5...69, 1)])
  end

  it "reaches a program's one copy of its variables" do
    program = CudaGraph.compile("__constant__ int by; __device__ int sum; __global__ void k() { sum += by; }")
    executable = fused { |stream| 3.times { stream.launch(program[:k], threads: 1) } }
    [7, 100].each { |by| program.global(:by, dtype: :int32).write([by]) && executable.run }
    expect([fusions(executable), program.global(:sum, dtype: :int32).to_a]).to eq([[[:thread, 3]], [321]])
  end

  it "rounds one kernel's product before the next one adds to it" do
    program = CudaGraph.compile(<<~CUDA)
      __global__ void square(float* x) { *x *= *x; }
      __global__ void less_one(float* x) { *x -= 1.0f; }
    CUDA
    x = floats(1 + (2.0**-13))
    executable = fused { |stream| %i[square less_one].each { |name| stream.launch(program[name], x, threads: 1) } }.run
    expect([fusions(executable), x[0]]).to eq([[[:thread, 2]], 2.0**-12])
  end

  { block: 256, cluster: 4096, grid: 16_384 }.each do |scope, length|
    it "makes one kernel of #{scope} scope of a loop over #{length} elements" do
      skip "it needs compute capability 9.0" if CudaGraph::Device.current.compute_capability_major < 9
      x = cells(length)
      left = ints(0)
      executable = fused { |stream| rotating_loop(stream, x, left) }
      [3, 0, 1].each { |turns| left.write([turns]) && executable.run }
      expect([x.to_a, left[0], executable.optimized_graph.kernel_count]).to eq([rotated([*0...length], 8), 0, 1])
      expect(executable.optimized_graph.fusions)
        .to match([have_attributes(scope:, loop?: true, nodes: start_with(executable.source_graph[:loop]))])
    end
  end

  it "fuses within the bodies of other conditionals, and within children" do
    x = cells
    child = capture { |stream| 2.times { step(stream, x, 2) } }
    executable = fused { |stream| stream.if_then(ints(1)) { |body| 3.times { step(body, x) } } && stream.embed(child) }
    expect([executable.run && x.to_a, fusions(executable)])
      .to eq([stepped(0...64, 1, 1, 1, 2, 2), [[:thread, 3], [:thread, 2]]])
    expect(executable.optimized_graph.kernel_count).to eq(3)
  end

  it "is left out by fuse: false" do
    x = cells
    graph = capture { |stream| 2.times { step(stream, x) } && rotating_loop(stream, x, ints(1)) }
    executable = graph.instantiate(optimize: true, fuse: false).run
    expect([fusions(executable), x.to_a]).to eq([[], rotated(stepped(0...64, 1, 1), 2)])
    expect(executable.optimized_graph.reasons).to all(have_attributes(fused?: false, fusion_objection: /fuse: false/))
    # Two more test the loop's buffer.
    expect(executable.optimized_graph.kernel_count).to eq(7)
  end

  it "is drawn as a box around its nodes" do
    x = cells
    graph = fused { |stream| 2.times { step(stream, x) } && stream.host { nil } }.optimized_graph
    boxes = [graph.to_dot[/subgraph.*?^ *\}/m], graph.to_mermaid[/subgraph.*?^ *end/m]]
    expect(boxes).to all(include("fused, thread scope"))
    expect(boxes.map { |box| box.scan(/^ *(n\d+)\b/).flatten }).to all(eq(%w[n0 n1]))
    expect(graph.to_s).to include("kernels: 1", "one kernel of thread scope: nodes 0, 1")
  end

  describe "and the cost model" do
    def zeros(length) = CudaGraph::Buffer.new(length, dtype: :float32)

    it "give a branch each to the three products of an attention layer" do
      input = zeros(16 * 384)
      graph = fused do |stream|
        3.times do
          stream.gemm(input, zeros(384 * 384), zeros(16 * 384), m: 16, n: 384, k: 384)
        end
      end
      expect(graph.optimized_graph.root_node_count).to eq(3)
    end

    it "do not count a small lookup as large because its table is" do
      table = zeros(4 << 20).write([*1..128])
      outs = Array.new(2) { zeros(16 * 64) }
      graph = capture { |s| outs.each { |out| s.launch(own(:look_up), cells(16), table, out, grid: 16, block: 64) } }
      unfused = capture { |s| s.embed(graph) && s.host { nil } }.instantiate(optimize: true, fuse: false).run
      expect(unfused.optimized_graph.nested(0).first.reasons.map(&:kind)).to eq([:no_gain])
      expect(outs.map { |out| out.to_a.first(128) }).to all(eq([*1..128]))
    end
  end
end
