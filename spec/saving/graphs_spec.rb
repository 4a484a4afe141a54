# frozen_string_literal: true

require "pathname"
require_relative "sample"
require_relative "saving_helpers"

RSpec.describe "Saving and loading a graph" do
  include Images
  include SavingHelpers

  def reloaded(graph, **options) = graph.save(Pathname(path), **options) && CudaGraph::Graph.load(Pathname(path))

  def launched(graph) = graph.instantiate.launch && graph.buffers.transform_values(&:to_a)

  def stored = unpack_tensors(File.binread(path)).first.keys

  describe "the file of format 1" do
    let(:graph) { CudaGraph::Graph.load(SavingHelpers::FIXTURE) }

    it "gives the values that it was made to" do
      expect(SavedSample.run(graph)).to eq(SavedSample::EXPECTED)
    end

    it "has its name, nodes, labels, sections, source lines and params" do
      expect(graph.nodes.map(&:type)).to eq(%i[kernel kernel kernel alloc memcpy kernel memcpy free if switch while
                                               child child gemm memset empty memcpy])
      expect(graph[:first]).to have_attributes(label: :first, section: "kernels", threads: 4,
                                               source_location: have_attributes(to_s: /\Asample.rb:\d+\z/))
      expect([graph.name, graph["join"].label, graph["join"].dependencies.map(&:id), graph.instantiate.params])
        .to eq([:sample, "join", [13, 14], { amount: 10, alpha: 0.5 }])
    end

    it "can be saved again with no source" do
      expect(SavedSample.run(reloaded(graph, buffers: graph.buffers))).to eq(SavedSample::EXPECTED)
    end

    it "takes another Hash for its struct, and other buffers" do
      other = ints(1, 1)
      expect(graph[1].args).to match([include(target: graph.buffers[:tail], scale: 2, weights: [1, 2])])
      graph[1].update(args: [{ target: other, scale: 15, weights: [5] }])
      graph.instantiate.launch
      expect(other.to_a).to eq([20, 15])
    end
  end

  it "gives each load its own memory, with the contents that queued work left" do
    x = ints(1, 2)
    graph = capture { |stream| add(stream, x, 10) }
    CudaGraph::Stream.default.host { sleep 0.05 }
    graph.instantiate.launch
    first = reloaded(graph, buffers: { x:, "x" => x.slice(1, 1), unused: floats(0.5) })
    expect([launched(first), launched(CudaGraph::Graph.load(path))]).to all(eq(x: [21, 22], "x" => [22], unused: [0.5]))
    expect([x.to_a, graph.buffers, first.clone.buffers,
            first.buffers]).to match([[11, 12], {}, first.buffers, be_frozen])
  end

  it "keeps every kind of argument, and the options of a launch" do
    program = CudaGraph.compile(<<~CUDA)
      struct Pair { int a, b; };
      __global__ void all(double* out, int* none, bool flag, unsigned long long big, double huge, float nan, Pair pair, float2 z) {
        double seen[] = {double(none == 0), double(flag), double(big >> 60), huge, double(nan != nan), double(pair.b), z.y};
        for (int i = 0; i < 7; i++) out[i] = seen[i];
      }
    CUDA
    out = CudaGraph::Buffer.new(7, dtype: :float64)
    graph = CudaGraph::Graph.new
    graph.add_kernel(program[:all], out, nil, true, 2**63, 2**70, Float::NAN, [1, -2].pack("l2"), Complex(1, 0.25),
                     grid: [1, CudaGraph.param(:rows, 1)], block: 1, shared_memory: 64, priority: -1, label: "a\n\"é")
    loaded = reloaded(graph, buffers: { out: })
    expect(launched(loaded)).to eq(out: [1, 1, 8, 2.0**70, 1, -2, 0.25])
    expect(loaded[0]).to have_attributes(shared_memory: 64, priority: -1, label: "a\n\"é",
                                         source_location: graph[0].source_location)
    expect(loaded.instantiate.params).to eq(rows: 1)
  end

  it "numbers the nodes afresh, and keeps edges that run against their order" do
    x = ints(0)
    graph = CudaGraph::Graph.new
    nodes = (1..4).map { |digit| add_append(graph, x, digit) }
    graph.remove(nodes[1]).add_edge(nodes[3], nodes[0]).add_edge(nodes[0], nodes[2])
    loaded = reloaded(graph, buffers: { x: })
    expect([edge_ids(loaded), launched(loaded)]).to eq([[[0, 1], [2, 0]], { x: [413] }])
  end

  it "stores neither zeros nor a shared child twice" do
    zeros = CudaGraph::Buffer.new(1 << 20, dtype: :int32)
    graph = capture { |stream| stream.memset(zeros.slice(1, 1), 7) }
    14.times { graph = CudaGraph::Graph.new.tap { |outer| outer.add_child(graph, after: outer.add_child(graph)) } }
    expect(reloaded(graph, buffers: { zeros: }).buffers[:zeros].slice(0, 2).to_a).to eq([0, 0])
    expect(File.size(path)).to be < 20_000
  end

  it "lets instances share a variable when their program's own kernels are left out" do
    program = CudaGraph.compile(<<~CUDA)
      namespace { __device__ int total; }
      template <int N> __global__ void gain(int* out) { *out = total += N; }
    CUDA
    out = ints(0)
    program["gain<100>"].launch(out, threads: 1)
    graph = capture { |stream| %w[gain<1> gain<10>].each { |name| stream.launch(program[name], out, threads: 1) } }
    expect(launched(reloaded(graph, buffers: { out: }))).to eq(out: [111])
  end

  it "keeps programs that came as PTX and as a fatbin" do
    paths = [file("k.ptx", ptx("sm_75")), file("k.fatbin", fatbin(cubin(own_target), ptx("sm_75")))]
    x = ints(0, 0)
    graph = CudaGraph::Graph.new
    paths.each_with_index { |it, index| graph.add_kernel(CudaGraph.load(it)[:answer], x.slice(index, 1), threads: 1) }
    expect(launched(reloaded(graph, buffers: { x: }))).to eq(x: [42, 42])
  end

  it "keeps the variables of a program that is only a cubin, unless one starts as an address" do
    skip "needs a GPU" unless CudaGraph.backend == :cuda
    x = ints(0)
    plain, pointing = ["", "__device__ int* at = &total;"].map do |extra|
      source = "__device__ int total; #{extra} __global__ void k(int* x) { *x = ++total; }"
      program = CudaGraph.load(file("k.cubin", cubin(own_target, source)))
      capture { |stream| stream.launch(program[:k], x, threads: 1) }.tap { |graph| graph.instantiate.launch }
    end
    expect(launched(reloaded(plain, buffers: { x: }))).to eq(x: [2])
    expect { pointing.save(path) }.to raise_error(CudaGraph::InvalidOperationError, /variables start as addresses/)
  end

  it "keeps a cooperative launch" do
    x = ints(0)
    graph = capture { |stream| stream.launch(kernel(:count_threads), x, grid: 2, block: 3, cooperative: true) }
    loaded = reloaded(graph, buffers: { x: })
    expect([loaded[0].cooperative, launched(loaded)]).to eq([true, { x: [6] }])
  end

  it "loads onto another card" do
    found = value_from(<<~RUBY, env: { "CUDA_GRAPH_BACKEND" => "simulator", "CUDA_GRAPH_SIMULATE" => "sm_90,sm_86" })
      require "#{__dir__}/sample"
      graph = Graph.load("#{SavingHelpers::FIXTURE}", device: 1)
      [graph.buffers.values.map { |buffer| buffer.device.index }.uniq, SavedSample.run(graph)]
    RUBY
    expect(found).to eq([[1], SavedSample::EXPECTED])
  end

  describe "archs:" do
    let(:graph) { ints(0).then { |x| capture { |stream| stream.launch(program[:answer], x, threads: 1) } } }
    let(:program) do
      CudaGraph.compile("__global__ void answer(int* x) {\n#ifdef __CUDA_ARCH__\n*x = __CUDA_ARCH__;\n#endif\n}")
    end

    def answer(archs) = launched(reloaded(graph, buffers: { x: graph[0].args.first }, archs:))[:x].first

    it "chooses the code that is kept, of which a card takes the best" do
      expect([answer(%w[sm_75]), answer(["sm_75", own_target, "sm_75"])]).to eq([750, own_target[/\d+/].to_i * 10])
      expect(stored.grep(/program/)).to eq(%w[0.ptx 0.cubin 1.ptx 1.cubin].map { |name| "program/0/#{name}" })
    end

    it "is named when a file has nothing for the card" do
      skip "needs a card before Blackwell" if card.compute_capability.to_f >= 10
      expect { answer(%w[sm_120]) }.to raise_error(CudaGraph::ArchitectureError, /save it with #{own_target} in archs:/)
    end

    it "must be cards that a compiler knows" do
      [[], %w[h100], %w[sm_990]].zip([/at least one/, /not an architecture/, /no compiler/]) do |archs, message|
        expect { graph.save(path, archs:) }.to raise_error(ArgumentError, message)
      end
    end
  end

  describe "what cannot be saved" do
    def expect_refusal(message, buffers: {}, &block)
      File.write(path, "old")
      expect { capture(&block).save(path, buffers:) }.to raise_error(CudaGraph::InvalidOperationError, message)
      expect([File.read(path), Dir.children(folder)]).to match(["old", all(satisfy { |it| !it.start_with?(".") })])
    end

    it "is a host block or an external event, however deep" do
      child = capture { |stream| stream.host(label: :log) { nil } }
      expect_refusal(/node 0 "log", captured at .+:\d+, is a host block/) { |stream| stream.embed(child) }
      expect_refusal(/is an external event/) { |stream| stream.record(CudaGraph::Event.new, external: true) }
    end

    it "is foreign work" do
      skip "needs a GPU" unless CudaGraph.backend == :cuda
      x = ints(0)
      expect_refusal(/is foreign work/) { |stream| stream.foreign(x) { Libraries::Driver.fill(stream.handle, x, 1) } }
    end

    it "is wrapped memory" do
      x = ints(1)
      wrapped = CudaGraph::Buffer.wrap(x.address, 1, dtype: :int32, owner: x)
      expect_refusal(/node 0, .* has wrapped memory/) { |stream| stream.memset(wrapped) }
      expect_refusal(/the buffer "w" has wrapped memory/, buffers: { w: wrapped }) { nil }
    end

    it "is an address in an argument or in a table" do
      take = CudaGraph.compile("__global__ void take(unsigned long long) {}")[:take]
      x = ints(1)
      table = CudaGraph::Buffer.from([7, x.address], dtype: :uint64)
      expect_refusal(/has an address in an Integer/) { |stream| stream.launch(take, x.address, threads: 1) }
      expect_refusal(/"table" has memory that holds the address .* at byte 8/, buffers: { table: }) { nil }
    end

    it "is an address in a variable" do
      program = CudaGraph.compile("__device__ int* at; __global__ void k() { *at = 1; }")
      x = ints(0)
      program.global(:at, dtype: :uint64).write([x.address])
      expect_refusal(/the variable at has memory that holds/) { |stream| stream.launch(program[:k], threads: 1) }
    end

    it "is a program whose header has changed" do
      file("value.h", "#define VALUE 1")
      program = CudaGraph.load(file("k.cu", %(#include "value.h"\n__global__ void k(int* x) { *x = VALUE; })))
      file("value.h", "#define VALUE 22")
      x = ints(0)
      expect_refusal(/a file that it includes has changed/) { |stream| stream.launch(program[:k], x, threads: 1) }
    end

    it "is a graph that could not be instantiated" do
      condition = CudaGraph::Condition.new
      expect_refusal(/drives no if/) { |stream| stream.launch(kernel(:set_condition), condition, 1, threads: 1) }
    end
  end
end
