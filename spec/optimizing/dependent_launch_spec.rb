# frozen_string_literal: true

require_relative "optimizing_helpers"
require "tmpdir"

RSpec.describe "Programmatic edges" do
  include OptimizingHelpers

  before { skip "they need compute capability 9.0" unless programmatic_card? }

  def fuse = false

  def objections(executable) = executable.optimized_graph.reasons.map(&:objection)

  def pair_of(kernel, buffer = cells) = optimized { |stream| 2.times { stream.launch(kernel, buffer, 1, threads: 4) } }

  # Each kernel reads, through `.nc` loads, what other blocks of the one before wrote.
  def rotations(stream, buffers, count)
    count.times do |index|
      stream.launch(own(:rotate), *buffers.rotate(index), index, threads: buffers[0].length, label: index)
    end
  end

  def both_ways(length, dtype = :uint32)
    [false, true].map do |optimize|
      buffers = Array.new(2) { CudaGraph::Buffer.from((1..length).to_a, dtype:) }
      yield(optimize, buffers)
      buffers.map(&:to_binary)
    end
  end

  let(:size) { CudaGraph.backend == :cuda ? 1 << 16 : 512 }

  it "join dependent kernels, in a loop's body too, and change no result" do
    plain, fast = both_ways(size) do |optimize, buffers|
      turns = ints(3)
      executable = capture do |stream|
        rotations(stream, buffers, 20)
        stream.while_loop(turns, label: :loop) { |body| rotations(body, buffers, 4) && add(body, turns, -1) }
        stream.memset(turns, 3)
      end.instantiate(optimize:, fuse:).run(times: 5)
      graphs = optimize ? [executable.optimized_graph, *executable.optimized_graph.nested(:loop)] : []
      expect(graphs.map { |graph| graph.reasons.count(&:programmatic?) }).to eq([19, 4].first(graphs.length))
    end
    expect(fast).to eq(plain)
  end

  it "give the same bits under the options that decide what the assembler fuses" do
    [[], ["--fmad=false"], ["--use_fast_math"], ["--ptxas-options=-O0"]].each do |options|
      fusable = CudaGraph.compile(File.read(OptimizingHelpers::KERNELS), options:)[:fusable]
      plain, fast = both_ways(64, :float32) do |optimize, buffers|
        graph = capture { |s| 6.times { |index| s.launch(fusable, *buffers.rotate(index), 1.1, threads: 64) } }
        executable = graph.instantiate(optimize:, fuse:).run
        expect(objections(executable)).to all(be_nil) if optimize
      end
      expect([options, fast]).to eq([options, plain])
    end
  end

  it "give the same bits for a program that nvcc compiled", :nvcc do
    [[], ["--fmad=false"]].each do |options|
      fusable = CudaGraph.load(OptimizingHelpers::KERNELS, options:, compiler: :nvcc)[:fusable]
      plain, fast = both_ways(64, :float32) do |optimize, buffers|
        graph = capture { |s| 6.times { |index| s.launch(fusable, *buffers.rotate(index), 1.1, threads: 64) } }
        executable = graph.instantiate(optimize:, fuse:).run
        expect(objections(executable)).to eq([nil] * 5) if optimize
      end
      expect([options, fast]).to eq([options, plain])
    end
  end

  it "serve kernels with shuffles, line information or template arguments" do
    source = "#{File.read(OptimizingHelpers::KERNELS)}
              template <int N> __global__ void scale(unsigned* x, int n) { x[threadIdx.x] *= N + n; }"
    program = CudaGraph.compile(source, options: ["-lineinfo"])
    { "shuffled" => [20, 20, 22, 22], "scale<2>" => [9, 18, 27, 36] }.each do |name, values|
      expect([objections(pair_of(program[name], buffer = cells).run), buffer.to_a]).to eq([[nil], values])
    end
  end

  it "serve a program loaded from PTX" do
    Dir.mktmpdir do |folder|
      File.write(path = File.join(folder, "kernels.ptx"), OptimizingHelpers.program.ptx)
      executable = pair_of(CudaGraph.load(path)[:step], buffer = cells).run
      expect([objections(executable), buffer.to_a.first]).to eq([[nil], 993])
    end
  end

  it "stay ordinary where a second module would differ" do
    source = "__global__ void k(unsigned* x, int n) { x[threadIdx.x] += n; }"
    counting = "__device__ int seen; __global__ void k(unsigned* x, int n) { x[threadIdx.x] = atomicAdd(&seen, n); }"
    { [counting, []] => /module variable seen/,
      [source, ["-G"]] => /built for debugging/,
      [source, ["--gpu-architecture=compute_80"]] => /built for sm_80/ }.each do |(text, options), objection|
      expect(objections(pair_of(CudaGraph.compile(text, options:)[:k]).run)).to match([objection])
    end
  end

  it "stay ordinary when the copy does not compile" do
    kernel = CudaGraph.compile("__global__ void k(unsigned* x, int n) { x[threadIdx.x] += n; }",
                               options: ["-Dasm=("])[:k]
    expect(objections(pair_of(kernel).run)).to match([/did not load/])
  end

  it "stay ordinary where losing read-only loads could slow a kernel down" do
    buffers = Array.new(2) { CudaGraph::Buffer.new(4 << 20, dtype: :uint32) }
    large = optimized { |stream| rotations(stream, buffers, 2) }
    operands = [cells, cells, 4]
    small = optimized { |stream| 2.times { stream.launch(own(:strided), *operands, threads: 1) } }
    expect(objections(large) + objections(small)).to match([/read-only loads/] * 2)
  end

  it "stay ordinary at a kernel that sets a Condition" do
    condition = CudaGraph::Condition.new
    executable = optimized do |stream|
      step(stream, cells)
      stream.launch(kernel(:set_condition), condition, 1, threads: 1)
      stream.if_then(condition)
    end
    expect(objections(executable.run)).to match([/sets a Condition/, /only kernels/])
  end

  it "give way around a kernel that is disabled, which then switches in place" do
    handles = []
    plain, fast = both_ways(size) do |optimize, buffers|
      executable = capture { |stream| rotations(stream, buffers, 5) }.instantiate(optimize:, fuse:)
      handles = %i[disable enable disable enable].map { |change| executable.public_send(change, "2").launch.handle }
      expect(objections(executable)).to match([nil, /disabled/, /disabled/, nil]) if optimize
    end
    expect([fast, handles.last(3).uniq.length]).to eq([plain, 1])
  end

  it "give way around a kernel that a param leaves without threads" do
    buffer = cells
    executable = optimized do |stream|
      [4, CudaGraph.param(:n, 4), 4].each { |threads| stream.launch(own(:step), buffer, 0, threads:) }
    end
    expect { executable.run(params: { n: 0 }) }.to change { objections(executable) }.from([nil, nil])
    executable.run(params: { n: 4 })
    expect(buffer.to_a.first).to eq(31**5)
  end

  it "follow a change of kernel" do
    executable = pair_of(own(:step), buffer = cells)
    node = executable.source_graph[1]
    executable.update_node(node, kernel: kernel(:mix), args: [buffer, buffer, buffer, 0]).run
    expect([objections(executable), buffer.to_a.first]).to eq([[nil], 32 * 39])
    counting = CudaGraph.compile("__device__ int seen; __global__ void k(unsigned* x) { x[threadIdx.x] = ++seen; }")
    executable.update_node(node, kernel: counting[:k], args: [buffer], threads: 1).run
    expect([objections(executable), counting.global(:seen, dtype: :int32).to_a]).to match([[/module variable/], [1]])
  end

  it "are not used before compute capability 9.0", :simulator do
    script = "x = Buffer.new(1, dtype: :int32)
              graph = Graph.capture { |s| 2.times { s.launch(program[:add], x, 1, threads: 1) } }
              puts graph.instantiate(optimize: true, fuse: false).optimized_graph.reasons.first.objection"
    expect(output_of(script, env: { "CUDA_GRAPH_SIMULATE" => "sm_86" })).to include("need compute capability 9.0")
  end
end
