# frozen_string_literal: true

RSpec.describe "A field of a struct" do
  before(:context) { @program = CudaGraph.load("#{__dir__}/structs.cu") }

  let(:from) { ints(1, 2) }
  let(:to) { ints(0, 0) }

  def job(to, from, factor = 10, offset: 0) = { to:, sources: [{ from:, offset: }], factor: }

  def combine(stream, *args,
              **fields)
    stream.launch(@program[:combine], job(*args, **fields), threads: 2, label: :job)
  end

  describe "that is given a Buffer" do
    it "checks its dtype" do
      expect { combine(CudaGraph::Stream.default, to, floats(1)) }
        .to raise_error(TypeError,
                        /field sources\[0\].from \(int\*\) must be a buffer of int32, not a buffer of 1 float/)
    end

    it "holds it, in a graph and in a stream" do
      graph = capture { |s| combine(s, to, from) }
      combine(CudaGraph::Stream.default, queued = ints(0, 0), from)
      from.destroy!
      free_memory
      @others = Array.new(16) { ints(-1, -1) }
      expect([graph.instantiate.run && to.to_a, queued.to_a]).to all(eq([10, 20]))
    end

    it "makes a read of it wait for the launch" do
      stream = CudaGraph::Stream.new(non_blocking: true)
      combine(stream, to, from).synchronize
      reader = holding(stream) do
        combine(stream, to, from, 7)
        Thread.new { to.to_a }.tap { |thread| thread.join(0.05) }
      end
      expect(reader.value).to eq([7, 14])
    end

    it "is rebound" do
      executable = capture { |s| combine(s, to, from) }.instantiate
      executable.rebind(from => ints(3, 4), to => (other = ints(0, 0))).run
      expect(to.to_a + other.to_a).to eq([0, 0, 30, 40])
    end

    it "may be scratch" do
      replay { |s| s.scratch(2, dtype: :int32) { |kept| combine(s, kept, from) && combine(s, to, kept, 3) } }
      expect(to.to_a).to eq([30, 60])
    end
  end

  it "takes a param" do
    factor = CudaGraph.param(:factor, 2)
    graph = capture { |s| combine(s, to, from, factor, offset: CudaGraph.param(:offset, 0)) }
    executable = graph.instantiate
    results = [{}, { factor: 3 }, { offset: 1 }].map { |values| executable.set(**values).run && to.to_a }
    expect(results).to eq([[2, 4], [3, 6], [4, 7]])
    expect { executable.set(offset: 2**31) }.to raise_error(RangeError, /:offset .* field sources\[0\].offset/)
    expect([executable.run && to.to_a, graph[:job].args.first[:factor]]).to eq([[4, 7], factor])
  end

  it "is laid out and read back with a collection at every allocation", :unwrapped do
    fields = job(to, from)
    graph = capture { |s| combine(s, to, from) }
    read = begin
      GC.stress = true
      graph[:job].update(args: [fields]).args
    ensure
      GC.stress = false
    end
    expect(read).to eq([fields])
  end

  it "takes a Condition, inside a graph" do
    fields = { left: ints(3), handle: CudaGraph::Condition.new(default: 1) }
    count_down = ->(stream) { stream.launch(@program[:count_down], fields, threads: 1) }
    replay { |s| s.while_loop(fields[:handle]) { |body| add(body, to, 1) && count_down.call(body) } }
    expect(to.to_a).to eq([3, 3])
    expect { count_down.call(CudaGraph::Stream.default) }.to raise_error(CudaGraph::CaptureError, /Condition/)
  end

  describe "is changed by" do
    let(:graph) { capture { |s| add(s, to, 1, label: :job) } }
    let(:fresh) { CudaGraph.compile("struct S { int* x; int n; }; __global__ void k(S s) { s.x[threadIdx.x] = s.n; }") }

    it "Node#update" do
      graph[:job].update(kernel: fresh[:k], args: [{ x: to, n: 6 }])
      expect(graph.instantiate.run && to.to_a).to eq([6, 6])
    end

    it "update_node" do
      executable = graph.instantiate.update_node(:job, kernel: fresh[:k], args: [{ x: to, n: CudaGraph.param(:n, 6) }])
      expect([executable.run && to.to_a, executable.set(n: 8).run && to.to_a]).to eq([[6, 6], [8, 8]])
      expect { executable.update_node(:job, args: [{ m: 1 }]) }.to raise_error(ArgumentError, /no field m/)
      expect(executable.update_node(:job, kernel: @program[:combine], args: [job(to, from)]).run && to[1]).to eq(20)
    end

    it "update_node with only another kernel, whose struct has another order" do
      other = CudaGraph.compile("struct T { long n; int* x; }; __global__ void k(T t) { t.x[threadIdx.x] = -t.n; }")
      executable = capture { |s| s.launch(fresh[:k], { x: to, n: 6 }, threads: 2, label: :job) }.instantiate
      expect(executable.update_node(:job, kernel: other[:k]).run && to.to_a).to eq([-6, -6])
    end

    it "update" do
      executable = capture { |s| combine(s, to, from) }.instantiate
      executable.update!(capture { |s| combine(s, to, ints(5, 6), 2, offset: 1) })
      expect(executable.run && to.to_a).to eq([11, 13])
    end
  end
end
