# frozen_string_literal: true

require_relative "optimizing_helpers"

RSpec.describe "Optimizing into branches" do
  include OptimizingHelpers

  def reason_after_a(executable) = executable.optimized_graph.reasons.find { |it| it.from.label == "a_last" }

  it "runs independent chains side by side, with the same results" do
    buffers = Array.new(8) { cells }
    executable = optimized { |stream| buffers.each_with_index { |buffer, index| chain(stream, buffer, index) } }
    executable.run(times: 2)
    expect(buffers.map(&:to_a)).to all(eq(stepped(2)))
    expect(executable.optimized_graph).to have_attributes(node_count: 96, root_node_count: 8)
    expect(executable.optimized_graph.dropped_edges.map { |_, to| to.label }).to eq((1..7).map { |it| "#{it}_first" })
    expect(executable.source_graph.root_node_count).to eq(1)
  end

  it "lets readers of one buffer run together, after its writer and before the next" do
    shared = cells
    graph = optimized do |stream|
      stream.memset(shared, 3, label: :fill)
      %w[a b].each do |name|
        out = cells
        12.times { |index| stream.launch(own(:blend), out, shared, 0, threads: 4, label: "#{name}#{index}") }
      end
      stream.memcpy(from: cells, to: shared, label: :refill)
    end.run.optimized_graph
    expect(graph.ordered?(:a0, :b11)).to be(false)
    expect(graph.reason(:fill, :b0).message).to eq('node 13 "b0" reads a buffer of 4 uint32 that node 0 "fill" writes')
    expect(graph.reason(:a11, :refill)).to have_attributes(kind: :memory, message: /writes .* reads\z/)
  end

  it "sees through indices loaded from memory, 64-bit offsets and the math library" do
    graph = between_chains do |stream|
      stream.launch(own(:gather), cells, cells, cells, threads: 4)
      stream.launch(own(:untyped), cells, cells, 1, threads: 1)
      stream.launch(own(:fusable), floats(1, 2), floats(3, 4), 1, threads: 2)
    end.run.optimized_graph
    expect(graph.ordered?(:a_last, :b_first)).to be(false)
  end

  it "gives branches to kernels that take their buffers in a Hash, until two fields change places" do
    shared, *outs = Array.new(3) { cells }
    executable = optimized do |stream|
      outs.zip(%w[a b]).product([*0...12]) do |(target, name), index|
        stream.launch(own(:copy_view), { source: shared, target: }, threads: 4, label: "#{name}#{index}")
      end
    end
    expect { executable.update_node(:b0, args: [{ target: shared, source: outs.last }]).run }
      .to change { executable.optimized_graph.ordered?(:a11, :b0) }.from(false).to(true)
  end

  it "keeps the order around a kernel that it cannot see into, and says why" do
    target = cells
    counter = CudaGraph.compile("__device__ int total; __global__ void count() { total++; }")[:count]
    { [own(:through_table), CudaGraph::Buffer.from([target.address], dtype: :uint64)] => /cannot be traced/,
      [own(:through_struct), [target.address].pack("Q")] => /\(through_struct\) uses an address that cannot be traced/,
      [own(:raise_flag), cells] => /may signal or await other work/,
      [own(:printing), target] => /calls printf/, [counter] => /module variable total/ }.each do |launch, message|
      executable = between_chains(target) { |stream| stream.launch(*launch, threads: 1) }.run
      expect(reason_after_a(executable)).to have_attributes(kind: :opaque, message:)
      expect(executable.optimized_graph.dropped_edges).to be_empty
    end
  end

  it "keeps the order after a kernel that finds its index by subtracting pointers" do
    source, target, out = [7, 0, 0].map { |value| CudaGraph::Buffer.from([value], dtype: :uint32) }
    executable = optimized do |stream|
      stream.launch(own(:mirror), [source.address, target.address].pack("Q2"), source, threads: 1)
      stream.launch(own(:blend), out, target, 0, threads: 1)
    end.run
    expect([executable.optimized_graph.reasons.map(&:kind), out.to_a]).to eq([[:opaque], [49]])
  end

  it "keeps a cuda::atomic flag behind the work before it, with or without a fence" do
    program = CudaGraph.compile(<<~CUDA)
      #include <cuda/atomic>
      __device__ void increment(int* flag) {
        cuda::atomic_ref<int, cuda::thread_scope_device>(*flag).fetch_add(1, cuda::memory_order_relaxed);
      }
      __global__ void bare(int* flag) { increment(flag); }
      __global__ void fenced(int* flag) {
        cuda::atomic_thread_fence(cuda::memory_order_release, cuda::thread_scope_device);
        increment(flag);
      }
    CUDA
    %i[bare fenced].each do |name|
      executable = between_chains { |stream| stream.launch(program[name], ints(0), threads: 1) }.run
      expect(reason_after_a(executable)).to have_attributes(kind: :opaque, message: /may signal or await other work/)
    end
  end

  it "keeps the order around host blocks, external events and conditionals" do
    { host: ->(s) { s.host { nil } }, event_record: ->(s) { s.record(CudaGraph::Event.new, external: true) },
      if: ->(s) { s.if_then(ints(1)) { |body| step(body, cells) } } }.each do |type, work|
      executable = between_chains(&work).run
      expect(reason_after_a(executable)).to have_attributes(kind: :fixed, message: /of type :#{type}/)
      expect(executable.optimized_graph.dropped_edges).to be_empty
    end
  end

  it "keeps large work in its order" do
    [->(s) { s.launch(kernel(:saxpy), 0, 1, nil, nil, threads: 4 << 20) },
     ->(s) { s.memset(CudaGraph::Buffer.new(8 << 20)) }].each do |work|
      expect(reason_after_a(between_chains(&work)).kind).to eq(:large)
    end
  end

  it "treats slices of one buffer as that buffer" do
    whole = cells(8)
    reason = reason_after_a(between_chains(whole.slice(0, 4), whole.slice(4, 4)))
    expect(reason).to have_attributes(kind: :memory, message: /one slice of a buffer/)
  end

  it "takes wrapped memory for any buffer" do
    buffer = cells
    wrapped = CudaGraph::Buffer.wrap(buffer.address, 4, dtype: :uint32, owner: buffer)
    [[buffer, wrapped], [wrapped, buffer]].each do |pair|
      expect(reason_after_a(between_chains(*pair).run).kind).to eq(:may_alias)
    end
    expect(buffer.to_a).to eq(stepped(4))
  end

  it "orders scratch buffers that share memory, whatever their sizes, and no others" do
    results = Array.new(2) { cells }
    work = lambda do |stream, scratch, index|
      stream.memcpy(from: cells, to: scratch.slice(0, 4), label: "in#{index}")
      chain(stream, scratch, index)
      stream.memcpy(from: scratch.slice(0, 4), to: results[index], label: "out#{index}")
    end
    reused = optimized { |s| 2.times { |index| s.scratch(4 + index, dtype: :uint32) { |it| work[s, it, index] } } }
    apart = optimized do |s|
      s.scratch(4, dtype: :uint32) do |a|
        s.scratch(4, dtype: :uint32) { |b| [a, b].each_with_index { |scratch, index| work[s, scratch, index] } }
      end
    end
    expect([reused, apart].map { |it| it.run && results.map(&:to_a) }).to all(eq([stepped(1)] * 2))
    expect(reused.optimized_graph.reason(:out0, :in1).kind).to eq(:scratch)
    expect(apart.optimized_graph.root_nodes.map(&:label)).to eq(%w[in0 in1])
  end

  it "orders gemms by their matrices, and gives independent ones their own workspaces" do
    a, c, d = Array.new(3) { floats(2) }
    graph = between_chains do |stream|
      stream.gemm(a, a, c, m: 1, n: 1, k: 1, label: :first)
      stream.gemm(a, a, d, m: 1, n: 1, k: 1, label: :second)
      stream.memcpy(from: d, to: c, label: :copy)
    end.run.optimized_graph
    expect(%i[first second].map { |gemm| graph.reason(gemm, :copy).kind }).to eq(%i[memory memory])
    expect(graph.ordered?(:first, :second)).to be(false)
    expect([graph.ordered?(:a_last, :b_first), c.to_a]).to eq([false, [4.0]])
  end

  it "orders gemms by their workspace once four are in use" do
    a = floats(2)
    graph = optimized { |stream| 5.times { |n| stream.gemm(a, a, floats(2), m: 1, n: 1, k: 1, label: "g#{n}") } }
    expect(graph.optimized_graph.reason(:g0, :g4).kind).to eq(:scratch)
  end

  it "optimizes children as wholes, and bodies inside" do
    buffers = Array.new(4) { cells }
    graph = optimized do |stream|
      buffers.first(2).each { |buffer| stream.embed(capture { |child| chain(child, buffer, :child) }) }
      stream.if_then(ints(1), label: :if) { |body| buffers.last(2).each { |buffer| chain(body, buffer, :body) } }
    end.run.optimized_graph
    expect(buffers.map(&:to_a)).to all(eq(stepped(1)))
    expect([graph, *graph.nested(:if)].map(&:root_node_count)).to eq([2, 2])
  end

  it "keeps the order through a child that holds nothing but joins" do
    buffer = cells
    joins = CudaGraph::Graph.new.tap(&:add_empty)
    optimized do |stream|
      stream.embed(capture { |child| chain(child, buffer, :a) })
      stream.embed(joins)
      chain(stream, buffer, :b)
    end.run
    expect(buffer.to_a).to eq(stepped(2))
  end

  it "makes no branch that would cost more than it saves, and no more than eight" do
    pair = optimized { |stream| step(stream, cells) && stream.memcpy(from: cells, to: cells) }.optimized_graph
    many = optimized { |stream| 200.times { step(stream, cells) } }.optimized_graph
    expect(pair.reasons.map(&:kind)).to eq([:no_gain])
    expect([many.root_node_count, many.reasons.map(&:kind).uniq]).to eq([8, [:shared_branch]])
  end

  it "gives a branch to a single kernel that loops for long, but not to one that takes a few turns" do
    pairs = [256, 4].map do |turns|
      optimized { |stream| 2.times { stream.launch(own(:strided), cells(turns), cells(turns), turns, threads: 1) } }
    end
    expect(pairs.map { |pair| pair.run.optimized_graph.root_node_count }).to eq([2, 1])
  end

  it "makes branches for copies on the card and large memsets, but not for transfers and small memsets" do
    verbs = [->(s) { s.memcpy(from: cells, to: cells) }, ->(s) { s.memset(CudaGraph::Buffer.new(256 << 10)) },
             ->(s) { s.memcpy(from: pinned_ints(1), to: ints(0)) }, ->(s) { s.memset(cells) }]
    graphs = verbs.map { |verb| optimized { |stream| 8.times { verb[stream] } }.run.optimized_graph }
    expect(graphs.map(&:root_node_count)).to eq([2, 2, 1, 1])
  end

  it "leaves a missing edge missing", :simulator do
    buffer = cells
    executable = optimized { |stream| stream.parallel(*%i[a b].map { |name| ->(s) { chain(s, buffer, name) } }) }
    expect { executable.run }.to raise_error(CudaGraph::HazardError)
  end

  it "takes an empty graph, and refuses what is not true or false" do
    expect(optimized { nil }.run.optimized_graph.nodes).to eq([])
    expect { capture { nil }.instantiate(optimize: "no") }.to raise_error(TypeError, /true or false, not String/)
  end
end
