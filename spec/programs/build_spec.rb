# frozen_string_literal: true

RSpec.describe "cuda_graph build", :subprocess do
  include Images

  let(:instances) { ["twice<float>", "twice<unsigned>", "math::plus<int>"].flat_map { |name| ["--instance", name] } }

  before do
    file("k.cu", <<~CUDA)
      __device__ int calls;
      template <class T> __global__ void twice(T* x) { *x += *x; calls++; }
      namespace math { template <class T, unsigned N = 2> __global__ void plus(T* x) { *x += N; calls++; } }
      #{Images::ANSWER}
    CUDA
  end

  # Starting a back end would fail.
  def build(*arguments) = command("build", *arguments, env: { "CUDA_GRAPH_BACKEND" => "none" })

  def refusal(code, message) = have_attributes(out: "", err: message, status: have_attributes(exitstatus: code))

  # What each kernel makes of 3, and how many of them counted a call, in a process that has not opened NVRTC.
  def results(name)
    value_from(<<~RUBY)
      program = CudaGraph.load(#{File.join(folder, name).inspect})
      dtypes = { "twice<float>" => :float32, "twice< unsigned >" => :uint32, "math::plus<int>" => :int32, answer: :int32 }
      values = dtypes.map { |name, dtype| Buffer.from([3], dtype:).tap { program[name].launch(_1, threads: 1) }[0] }
      raise "NVRTC was opened" if File.read("/proc/self/maps").include?("libnvrtc")
      [*values, program.global(:calls, dtype: :int32)[0]]
    RUBY
  end

  it "writes PTX whose instances go by the names given, and share their variables" do
    expect(build("k.cu", "--arch", own_target, *instances, "-o", "k.ptx"))
      .to have_attributes(out: /\Aok: k.ptx: PTX for #{own_target} .*twice<unsigned int>/, err: "", status: be_success)
    expect(results("k.ptx")).to eq([6, 6, 5, 42, 3])
  end

  it "writes a cubin that has those instances and no others" do
    expect(build("k.cu", "--arch", own_target, *instances, "-o", "k.cubin").out).to start_with("ok: k.cubin: a cubin")
    program = CudaGraph.load(File.join(folder, "k.cubin"))
    expect(program["twice<unsigned>"]).to eq(program["twice<unsigned int>"])
    expect(program["math::plus<int>"].name).to match(/\Amath::plus<int, .*2/)
    expect { program["twice<int>"] }.to raise_error(KeyError, /no kernel named twice<int>/)
    expect { program.global(:other, dtype: :int32) }.to raise_error(KeyError, /it has calls\z/)
    expect(results("k.cubin")).to eq([6, 6, 5, 42, 3]) if CudaGraph.backend == :cuda
  end

  it "takes host code with --nvcc, and the compiler's options", :nvcc do
    file("whole.cu", %(#include "k.cu"\nint main() { return STATUS; }))
    name = CudaGraph.backend == :cuda ? "k.cubin" : "k.ptx"
    outcome = build("whole.cu", "--nvcc", "--arch", own_target, *instances, "-o", name, "--", "-DSTATUS=0")
    expect(outcome).to have_attributes(err: "", status: be_success)
    expect(results(name)).to eq([6, 6, 5, 42, 3])
  end

  it "replaces a file in one step, and only with code that suits the card" do
    path = file("k.cubin", "old")
    expect(build(*%w[k.cu --arch sm_86 --instance twice<flaot> -o k.cubin])).to refusal(1, /twice<flaot>.*"flaot"/m)
    expect(build(*%w[k.cu --arch sm_86 -o k.cubin -- -arch=sm_90])).to refusal(1, /has a cubin for sm_90/)
    expect(File.read(path)).to eq("old")
    File.open(path) do |reader|
      expect(build(*%w[k.cu --arch sm_86 -o k.cubin]).status).to be_success
      expect([reader.read, File.binread(path, 4)]).to eq(["old", "\x7FELF"])
    end
    expect(File.stat(path).mode).to eq(File.stat(File.join(folder, "k.cu")).mode)
    expect(Dir.children(folder)).to contain_exactly("k.cu", "k.cubin")
  end

  it "names what is wrong with its command line or its files" do
    file("k.ptx", "")
    { "k.cu --arch sm_90" => [2, /missing argument: -o/], "k.cu --arch sm_90 -o k.so" => [2, /like kernels.cubin/],
      "k.cu --arch sm_86,sm_90 -o k.cubin" => [2, /one card at a time/],
      "k.ptx --arch sm_90 -o k.cubin" => [1, /k.ptx is compiled already/],
      "k.cu --arch sm_90 -o k.cubin -- -arch=compute_90" => [1, /no cubin/],
      "k.cu --arch sm_90 -o no/k.ptx" => [1, %r{cannot write no/k.ptx: No such file}] }.each do |line, expected|
      expect(build(*line.split)).to refusal(*expected)
    end
  end
end
