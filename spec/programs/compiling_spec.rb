# frozen_string_literal: true

require "pathname"

RSpec.describe CudaGraph::Program do
  include Images

  let(:source) { Images::ANSWER }

  it "finds kernels by their C++ names, with or without extern \"C\"" do
    program = CudaGraph.compile(<<~CUDA)
      extern "C" __global__ void plain(int* x) { *x = 1; }
      __global__ void mangled(int* x) { *x = 2; }
      namespace outer { __global__ void inner(int* x) { *x = 3; } }
      namespace { __global__ void unnamed(int* x) { *x = 4; } }
    CUDA
    expect(program.kernel_names).to contain_exactly("plain", "mangled", "outer::inner", "unnamed")
    expect([:plain, "mangled", "outer::inner", :unnamed].map { |name| answer_of(program, name) }).to eq([1, 2, 3, 4])
  end

  it "lists the kernels that it has when asked for another" do
    expect { CudaGraph.compile(source, name: "life.cu")[:question] }
      .to raise_error(KeyError, "life.cu has no kernel named question; it has answer")
  end

  it "offers the mangled names of an overloaded kernel" do
    program = CudaGraph.compile("#{source} __global__ void answer(float* x) {}")
    expect { program[:answer] }.to raise_error(ArgumentError, /overloaded.*_Z6answerPi/)
    expect(answer_of(program, "_Z6answerPi")).to eq(42)
  end

  it "takes options and headers" do
    program = CudaGraph.compile(%(#include "six.h"\n__global__ void answer(int* x) { *x = SIX * SEVEN; }),
                                options: ["-DSEVEN=7"], headers: { "six.h" => "#define SIX 6" })
    expect(answer_of(program)).to eq(42)
  end

  it "shows the user's line when the source does not compile" do
    expect { CudaGraph.compile("\n__global__ void k() { oops; }", name: "bad.cu") }
      .to raise_error(CudaGraph::CompileError) { |error|
            expect([error.message, error.log]).to all(match(/bad.cu\(2\).*oops/))
          }
  end

  it "shows the user's line for assembly that is refused" do
    expect { CudaGraph.compile(%(__global__ void k() {\n\n  asm volatile("bogus.u32;");\n}), name: "bäd.cu") }
      .to raise_error(CudaGraph::CompileError, /^bäd.cu\(3\): error: .*bogus.*\n  asm volatile/)
  end

  it "refuses options that ask for something other than PTX" do
    expect { CudaGraph.compile(source, options: ["-dlto"]) }.to raise_error(CudaGraph::CompileError, /no PTX/)
  end

  it "finds cuda_fp16.h, cooperative groups and CUB" do
    program = CudaGraph.compile(<<~CUDA)
      #include <cuda_fp16.h>
      #include <cooperative_groups.h>
      #include <cub/cub.cuh>
      __global__ void total(const __half* x, float* sum) {
        __shared__ cub::WarpReduce<float>::TempStorage storage;
        unsigned rank = cooperative_groups::this_thread_block().thread_rank();
        float all = cub::WarpReduce<float>(storage).Sum(__half2float(x[rank]));
        if (rank == 0) *sum = all;
      }
    CUDA
    program[:total].launch(CudaGraph::Buffer.from([*1..32], dtype: :float16), sum = floats(0), threads: 32)
    expect(sum[0]).to eq(528)
  end

  it "says what to do with a path given as source, and with host code" do
    expect { CudaGraph.compile("kernels/blur.cu") }.to raise_error(CudaGraph::CompileError, /path to CudaGraph.load/)
    expect { CudaGraph.compile("void blur() {}") }.to raise_error(CudaGraph::CompileError, /each kernel __global__/)
  end

  it "names the keyword that cures host code or a missing header" do
    { "int main() {}" => "compiler: :nvcc", "int count;" => "compiler: :nvcc", "#include <mine.h>" => "headers:",
      "#include <iostream>" => "compiler: :nvcc", "#include <sys/time.h>" => "compiler: :nvcc",
      "__device__ void f() { std::sort(0, 0); }" => "compiler: :nvcc" }.each do |text, cure|
      expect { CudaGraph.compile(text) }.to raise_error(CudaGraph::CompileError, /#{cure}.*\z/)
    end
  end

  it "has printf, assert, memcpy and the math functions built in, and finds libcu++" do
    expect(answer_of(CudaGraph.compile(<<~CUDA))).to eq(42)
      #include <cuda/std/cstdint>
      __global__ void answer(cuda::std::int32_t* x) { int n = sqrtf(*x + 1764); memcpy(x, &n, 4); assert(n); if (!n) printf("0"); }
    CUDA
  end

  it "gives a kernel more than 48 KB of dynamic shared memory, in a launch and in a graph" do
    ends = CudaGraph.compile(<<~CUDA)[:ends]
      __global__ void ends(int* x, int n) {
        extern __shared__ int values[];
        values[threadIdx.x ? n - 1 : 0] = threadIdx.x + 1;
        __syncthreads();
        if (threadIdx.x == 0) *x += values[0] + values[n - 1];
      }
    CUDA
    x = ints(0)
    launch = proc { ends.launch(x, 15 << 10, threads: 2, shared_memory: 60 << 10) }
    launch.call
    replay(&launch)
    expect(x[0]).to eq(6)
  end

  it "refuses source over 64 MiB, headers included, without reading it all" do
    half = " " * ((32 << 20) + 1)
    File.truncate(file("huge.cu", ""), 1 << 40)
    File.symlink("/dev/zero", "#{folder}/endless.ptx")
    [-> { CudaGraph.compile(half, headers: { "h" => half }) }, -> { CudaGraph.load("#{folder}/huge.cu") },
     -> { CudaGraph.load("#{folder}/endless.ptx") }].each do |loading|
      expect(&loading).to raise_error(ArgumentError, /over the limit of 64 MiB/)
    end
  end

  it "names an option that NVRTC does not know" do
    expect { CudaGraph.compile(source, options: ["--nonsense"]) }.to raise_error(CudaGraph::CompileError, /nonsense/)
  end

  it "loads a .cu file, and the headers beside it" do
    file("value.h", "#define VALUE 42")
    path = file("k.cu", %(#include "value.h"\n#{source.sub("42", "VALUE")}))
    expect(answer_of(CudaGraph.load(Pathname(path)))).to eq(42)
  end

  it "loads a .cu file with options and headers" do
    path = file("k.cu", %(#include "six.h"\n#{source.sub("42", "SIX * SEVEN")}))
    expect(answer_of(CudaGraph.load(path, options: ["-DSEVEN=7"], headers: { "six.h" => "#define SIX 6" }))).to eq(42)
  end

  it "refuses a compiler that it does not know, and a compiler's settings for what is compiled already" do
    expect { CudaGraph.compile(source, compiler: :gcc) }.to raise_error(ArgumentError, /:nvrtc or :nvcc, not :gcc/)
    path = file("k.ptx", ptx("sm_75"))
    { options: ["-DX"], headers: { "x.h" => "" }, compiler: :nvcc }.each do |keyword, value|
      expect { CudaGraph.load(path, keyword => value) }.to raise_error(ArgumentError, /\A#{keyword}: is only for a .cu/)
    end
  end

  it "loads a .ptx file" do
    ptx = CudaGraph.compile(source).ptx.sub(/^\.version .*/, ".version 8.7")
    expect(answer_of(CudaGraph.load(file("k.ptx", ptx)))).to eq(42)
  end

  it "names the line of PTX that it cannot read" do
    path = file("bad.ptx", ".version 8.0\n.target sm_75\n.address_size 64\n.entry k( {")
    expect { CudaGraph.load(path) }.to raise_error(CudaGraph::CompileError, /bad.ptx\(4\)/)
  end

  it "refuses a missing file and an unknown kind of file" do
    expect { CudaGraph.load(File.join(folder, "none.cu")) }.to raise_error(Errno::ENOENT)
    expect { CudaGraph.load(file("k.txt", source)) }.to raise_error(ArgumentError, /\.cu/)
  end

  it "leaves its kernels working when it is destroyed" do
    program = CudaGraph.compile(source)
    kernels = { answer: program[:answer] }
    program.destroy!
    expect(answer_of(kernels)).to eq(42)
    expect { program[:answer] }.to raise_error(CudaGraph::InvalidOperationError, "Program already destroyed")
  end

  it "runs barriers, shared and local memory, shuffles and atomics" do
    total = CudaGraph.compile(<<~CUDA)[:total]
      __global__ void total(const int* x, int n, int* sum) {
        __shared__ int warps[8];
        int i = blockIdx.x * blockDim.x + threadIdx.x, table[16];
        for (int k = 0; k < 16; k++) table[(k + i) % 16] = k;
        int value = i < n ? x[i] * table[x[i] % 16] : 0;
        for (int step = 16; step; step /= 2) value += __shfl_down_sync(~0u, value, step);
        if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = value;
        __syncthreads();
        if (threadIdx.x < 8) atomicAdd(sum, warps[threadIdx.x]);
      }
    CUDA
    values = Array.new(1000) { |index| (index * 37) % 101 }
    sum = ints(0)
    total.launch(ints(*values), 1000, sum, threads: 1000)
    expect(sum[0]).to eq(values.each_with_index.sum { |value, index| value * ((value - index) % 16) })
  end
end
