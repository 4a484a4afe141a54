# frozen_string_literal: true

RSpec.describe "A priority" do
  let(:digits) { ints(0) }
  let(:urgent) { CudaGraph::Stream.new(priority: -2) }

  it "leaves the order of a stream and of a graph alone, even outside the card's range" do
    queue = ->(stream) { [0, -1000, 1000].each.with_index(1) { |priority, n| append(stream, digits, n, priority:) } }
    urgent.tap(&queue).synchronize
    replay(&queue)
    expect(digits[0]).to eq(123_123)
  end

  it "is read back from a stream and a node, and drawn" do
    graph = CudaGraph::Graph.new
    nodes = [add_append(graph, digits, 1), add_append(graph, ints(0), 2, priority: -1)]
    expect([*nodes, urgent, CudaGraph::Stream.new,
            CudaGraph::Stream.default].map(&:priority)).to eq([nil, -1, -2, 0, 0])
    expect(graph.to_dot).to include("block 1, priority -1")
  end

  it "passes from a stream to the kernels captured on it, on its branches and in its bodies" do
    nodes = []
    other = CudaGraph::Stream.new(priority: -3)
    fork, join = Array.new(2) { CudaGraph::Event.new }
    graph = capture(stream: urgent) do |stream|
      nodes << append(stream, digits, 1) << append(stream, digits, 2, priority: 0)
      stream.parallel(->(branch) { branch.if_then(digits) { nodes << kernel(:append).launch(digits, 3, threads: 1) } })
      stream.record(fork)
      nodes << append(other.wait(fork), digits, 4)
      other.record(join)
      stream.wait(join)
    end
    graph.instantiate.run
    expect([nodes.map(&:priority), digits[0]]).to eq([[-2, 0, -2, -3], 1234])
    expect(capture { |stream| append(stream, digits, 1) }.nodes.first.priority).to be_nil
  end

  it "passes to a recapture, and to the branches of a stream that is not capturing" do
    executable = capture(stream: urgent) { |stream| append(stream, digits, 1) }.instantiate
    2.times { executable.recapture { |stream| append(stream, digits, 2) } }
    executable.run
    expect([executable.source_graph.nodes.first.priority, digits[0]]).to eq([-2, 2])
    expect { |probe| urgent.parallel(probe.to_proc) }.to yield_with_args(have_attributes(priority: -2))
  end

  it "is changed, kept and removed by updates" do
    graph = capture { |stream| append(stream, digits, 1, priority: CudaGraph.param(:rank, -1), label: :one) }
    executable = graph.instantiate.run
    executable.set(rank: -2).run
    executable.update_node(:one, priority: nil).run
    changes = [{ priority: -3 }, { threads: 1 }, { priority: nil }, { priority: 0 }]
    expect(changes.map { |change| graph[:one].update(**change).priority }).to eq([-3, -3, nil, 0])
    executable.update(graph)
    executable.run
    expect(digits[0]).to eq(1111)
  end

  it "keeps an edge ordinary unless both kernels share it" do
    skip "needs programmatic edges" if CudaGraph::Device.current.compute_capability_major < 9
    double = CudaGraph.compile("__global__ void twice(int* x) { *x = *x * 2 + 1; }")[:twice]
    graph = capture(stream: urgent) { |stream| 2.times { stream.launch(double, digits, threads: 1) } }
    executable = graph.instantiate(optimize: true, fuse: false).run
    expect(executable.optimized_graph.reason(*graph.nodes)).to be_programmatic
    executable.update_node(graph.nodes.last, priority: 0).run
    expect(executable.optimized_graph.reason(*graph.nodes).objection).to include("same priority")
    expect(digits[0]).to eq(15)
  end

  it "must be an Integer that the driver can take" do
    expect { CudaGraph::Stream.new(priority: :high) }.to raise_error(TypeError, /priority: must be a number/)
    expect { append(urgent, digits, 1, priority: 0.5) }.to raise_error(TypeError, /priority: must be an Integer/)
    expect { append(urgent, digits, 1, priority: 2**31) }.to raise_error(ArgumentError, /priority: must be within/)
  end

  context "as the driver sees it", :ffi, :gpu do
    # The number that a driver function leaves behind its last parameter.
    def ask(function, handle)
      require "ffi"
      library = FFI::DynamicLibrary.open("libcuda.so.1", FFI::DynamicLibrary::RTLD_LAZY)
      answer = FFI::MemoryPointer.new(:int64)
      status = FFI::Function.new(:int, %i[uint64 pointer], library.find_function(function)).call(handle, answer)
      status.zero? ? answer.read_int : raise("#{function} gave #{status}")
    end

    it "is the stream's" do
      expect(ask("cuStreamGetPriority", CudaGraph::Stream.new(priority: -1).handle)).to eq(-1)
    end
  end

  # A real driver cannot show this: on 580, cuGraphExecGetFlags does not report the flag.
  it "has the driver use the priorities of nodes, once a node has one" do
    output = Dir.mktmpdir do |folder|
      system("cc", "-shared", "-fPIC", "-o", "#{folder}/libcuda.so.1", "#{__dir__}/recording_driver.c", exception: true)
      File.write("#{folder}/k.ptx", ".version 8.0\n.target sm_90\n.address_size 64\n.visible .entry k() { ret; }\n")
      env = { "CUDA_GRAPH_BACKEND" => "cuda", "LD_LIBRARY_PATH" => "#{folder}:#{ENV.fetch("LD_LIBRARY_PATH", "")}" }
      output_of(<<~RUBY, prelude: false, env:)
        require "cuda_graph"
        k = CudaGraph.load("#{folder}/k.ptx")[:k]
        executable = CudaGraph::Graph.capture { k.launch(threads: 1, label: :one) }.instantiate
        [-1, nil].each { |priority| executable.update_node(:one, priority:) }
      RUBY
    end
    expect(output.lines(chomp: true)).to eq(["flags 0", "priority -1", "flags 8", "flags 0"])
  end
end
