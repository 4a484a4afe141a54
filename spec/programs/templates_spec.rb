# frozen_string_literal: true

RSpec.describe "Kernel templates" do
  include Images

  let(:program) { CudaGraph.compile(<<~CUDA, name: "sum.cu") }
    template <class T> __global__ void twice(T* x) { *x = *x + *x; }
    namespace math { template <class T, int N = 2> __global__ void plus(T* x) { *x += N; } }
    template __global__ void twice<unsigned>(unsigned*);
  CUDA

  def after(name, buffer, program = self.program) = program[name].launch(buffer, threads: 1).then { buffer[0] }

  it "are instantiated by name, with typed parameters" do
    expect([after("twice<float>", floats(1.25)), after("math::plus<int, 1 + 4>", ints(1))]).to eq([2.5, 6])
    expect { after("twice<float>", ints(1)) }.to raise_error(TypeError, /twice<float>: argument 1 \(float\*\)/)
    expect(program.kernel_names).to eq(["twice<unsigned int>", "twice<float>", "math::plus<int, 5>"])
  end

  it "give one kernel however the name is spelt, and whichever thread asks" do
    names = ["math::plus<int>", "math::plus<int,2>", "math::plus<signed>", "math::plus<int>"]
    program
    expect(names.map { |name| Thread.new { program[name] } }.map(&:value).uniq.size).to eq(1)
    expect(program["twice<unsigned>"]).to eq(program["twice<unsigned int>"])
    expect(program.kernel_names.size).to eq(2)
  end

  it "tell a missing template from wrong arguments" do
    ["thrice<int>", "math::minus<int>", "twice<int>\n"].each do |name|
      expect { program[name] }.to raise_error(KeyError, /has no kernel named/)
    end
    expect { program[:twice] }.to raise_error(KeyError, /give its arguments, as in twice<float>/)
    expect { program["twice<flaot>"] }.to raise_error(CudaGraph::CompileError, /twice<flaot> in sum.cu.*"flaot"/m)
    expect { program["twice<int*>"] }.to raise_error(CudaGraph::CompileError, /sum.cu\(1\)/)
  end

  it "cannot be instantiated from PTX" do
    expect { CudaGraph.load(file("k.ptx", ptx("sm_75")))["answer<int>"] }.to raise_error(KeyError)
  end

  it "can be captured, and judged for another card" do
    x = floats(1)
    graph = capture { program["twice<float>"].launch(x, threads: 1) }
    graph.instantiate.launch(times: 3)
    expect(x[0]).to eq(8)
    expect(graph).to run_on("sm_75")
  end

  it "refuse to mix two versions of an included file" do
    file("n.h", "#define N 1")
    program = CudaGraph.load(file("k.cu", %(#include "n.h"\ntemplate <class T> __global__ void k(T* x) { *x = N; })))
    expect(after("k<int>", ints(0), program)).to eq(1)
    file("n.h", "#define N 2")
    expect { program["k<float>"] }.to raise_error(CudaGraph::InvalidOperationError, /includes has changed/)
  end

  it "are instantiated after the working directory has changed" do
    file("n.h", "#define N 1")
    file("k.cu", %(#include "n.h"\ntemplate <class T> __global__ void k(T* x) { *x = N; }))
    expect(after("k<int>", ints(0), Dir.chdir(folder) { CudaGraph.load("k.cu") })).to eq(1)
  end

  describe "and variables" do
    let(:program) { CudaGraph.compile(<<~CUDA) }
      __device__ int calls;
      __device__ int* alias = &calls;
      __constant__ float weights[4] = {1, 2, 3, 4};
      namespace { __device__ int hidden; }
      __device__ int next() { static int last; return ++last; }
      __device__ __noinline__ float at(const float* values, int i) { return values[i]; }
      __global__ void plain(int* x) { *x = ++calls + 10 * ++hidden; }
      template <class T> __global__ void count(T* x) { atomicAdd(&calls, 1); *x = *alias + 10 * ++hidden; }
      template <class T> __global__ void weigh(T* x) { *x = weights[1] + weights[(int)*x] + at(weights, 3) + at((float*)x, 0); }
      template <class T> __global__ void ticket(T* x) { *x = next(); }
    CUDA

    it "share the program's, and keep them alive" do
      calls = program.global(:calls, dtype: :int32).write([3])
      expect([after("count<int>", ints(0)), after(:plain, ints(0)),
              after("count<float>", floats(0))]).to eq([14, 25, 36])
      expect(calls.to_a).to eq([6])
      kernels = { count: program["count<int>"] }
      [program, calls].each(&:destroy!)
      free_memory
      expect(after(:count, ints(0), kernels)).to eq(47)
    end

    it "read constants that are written before or after" do
      weights = program.global(:weights, dtype: :float32).write([10, 20, 30, 40])
      expect(after("weigh<float>", floats(2))).to eq(92)
      weights.write([100], offset: 1)
      expect(after("weigh<float>", floats(2))).to eq(172)
    end

    it "share among themselves those that only templates use" do
      expect([after("ticket<int>", ints(0)), after("ticket<float>", floats(0)), after("ticket<int>", ints(0))])
        .to eq([1, 2, 3])
    end

    it "share along a chain, in which each uses several of the one before" do
      chain = CudaGraph.compile(<<~CUDA)
        template <int N, int I> __device__ int cell;
        template <int N, int... I> __device__ int step() { return (..., (cell<N, I> = cell<N - 1, I> + 1)); }
        template <int N> __global__ void link(int* x) { *x = step<N, 0, 1, 2, 3, 4, 5, 6, 7>(); }
      CUDA
      expect((1..14).map { |n| after("link<#{n}>", ints(0), chain) }).to eq([*1..14])
    end

    it "refuse a function pointer, which holds only in its own module" do
      source = <<~CUDA
        __device__ int negate(int x) { return -x; }
        __device__ int (*operation)(int) = negate;
        template <class T> __global__ void apply(T* x) { *x = operation(*x); }
      CUDA
      expect { CudaGraph.compile(source)["apply<int>"] }
        .to raise_error(CudaGraph::UnsupportedError, /operation.*Instantiate it in the source/)
      explicit = CudaGraph.compile("#{source} template __global__ void apply<int>(int*);")
      expect(after("apply<int>", ints(4), explicit)).to eq(-4)
    end
  end
end
