# frozen_string_literal: true

RSpec.describe "Compiling with nvcc", :nvcc do
  include Images

  let(:source) { "__global__ void answer(int* x) { *x = VALUE; }\nint main() {}\n" }

  def compile(text, **settings) = CudaGraph.compile(text, compiler: :nvcc, **settings)

  # A toolkit whose nvcc notes each compilation in the file `runs`, and does `prelude` before it.
  def watched_toolkit(prelude = "")
    File.chmod(0o755, file("toolkit/bin/nvcc", <<~SH))
      #!/bin/sh
      if [ "$1" = --ptx ]; then echo run >> '#{folder}/runs'; fi
      #{prelude}
      exec '#{Toolchain.nvcc}' "$@"
    SH
    FileUtils.mkdir_p("#{folder}/tmp")
    { "CUDA_HOME" => "#{folder}/toolkit", "TMPDIR" => "#{folder}/tmp" }
  end

  it "gives a cubin, and takes options and headers, even one whose name climbs" do
    headers = { "../common/six.h" => %(#include "two.h"\n#define SIX (TWO * 3)), "two.h" => "#define TWO 2",
                "first.h" => "__device__ int seven() { return SEVEN; }" }
    options = ["-DVALUE=SIX * seven()", "-D", "SEVEN=7", "-include first.h", "-Xptxas", "-O1"]
    program = compile(%(#include "../common/six.h"\n#include <cuda_profiler_api.h>\n#{source}), headers:, options:)
    expect([answer_of(program), program.preflight.to_s]).to match([42, /a cubin for #{own_target}/])
  end

  it "keeps paths, names and macros as text" do
    odd = %($(touch made) `touch made`, 'a' \\ #é)
    file("#{odd}/beside.h", "#define BESIDE 1")
    file("#{odd}/more/far.h", "#define FAR 2")
    path = file("#{odd}/#{odd}.cu", %(#include "beside.h"\n#include <far.h>\n#{source}))
    options = ["-I#{folder}/#{odd}/more", %(-DVALUE=max(BESIDE, FAR) * sizeof("$(touch made);`x`"))]
    expect(Dir.chdir(folder) { answer_of(CudaGraph.load(path, options:, compiler: :nvcc)) }).to eq(36)
    expect(answer_of(compile(source, name: %(a"b.cu), options: ["-DVALUE=sizeof(__FILE__)"]))).to eq(7)
    expect(Dir.children(folder, encoding: "UTF-8")).to eq([odd])
  end

  it "refuses what it cannot keep from a shell, or keep in its own folder" do
    [["-Xptxas", "$(true)"], ["-std=c++17;true"], ["-I"], ["-DX=\0"]].each do |options|
      expect { compile(source, options:) }.to raise_error(ArgumentError, /shell|needs a value|NUL/)
    end
    expect { compile(source, headers: { "#{folder}/x.h" => "" }) }.to raise_error(ArgumentError, /absolute name/)
    expect(Dir.children(folder)).to eq([])
  end

  it "does not take a file beside the source for a standard header" do
    file("vector", "a program that was built here")
    path = file("k.cu", "#include <vector>\n#{source}")
    expect(answer_of(CudaGraph.load(path, options: ["-DVALUE=42"], compiler: :nvcc))).to eq(42)
  end

  it "names the user's file and line, for device code, host code, headers and assembly" do
    { "\n__global__ void k() { oops; }" => /^bad.cu\(2\): error.*oops/, "\n\nint main() { oops; }" => /^bad.cu\(3\)/,
      %(#include "h.h") => /^h.h\(2\)/, "\n#include <mine.h>" => /^bad.cu:2:.*mine.h.*headers:\z/m,
      %(__global__ void k() {\n\n  asm volatile("bogus.u32;");\n}) => /^bad.cu\(3\): error: .*bogus.*\n  asm volatile/ }
      .each do |text, message|
      expect { compile(text, name: "bad.cu", headers: { "h.h" => "\noops" }) }
        .to raise_error(CudaGraph::CompileError, message) { |error| expect(error.message).not_to include("cuda_graph") }
    end
  end

  it "says that it needs the host's compiler" do
    expect { compile(source, options: ["-ccbin=no-such-g++"]) }.to raise_error(CudaGraph::CompileError, /install g\+\+/)
  end

  it "instantiates templates by name, which share the program's variables" do
    program = compile(<<~CUDA)
      __device__ int offset = 1;
      namespace { template <class T> __global__ void answer(T* x) { *x = sizeof(T) + offset; } }
      int main() { answer<int><<<1, 1>>>(nullptr); }
    CUDA
    program.global(:offset, dtype: :int32).write([38])
    program["answer<double>"].launch(wide = CudaGraph::Buffer.new(1, dtype: :float64), threads: 1)
    expect([answer_of(program, "answer<signed>"), wide[0]]).to eq([42, 46])
    expect(program.kernel_names).to eq(["answer<int>", "answer<double>"])
    expect { program["question<int>"] }.to raise_error(KeyError, /no kernel named question<int>/)
  end

  it "knows the sizes and the fields of structs" do
    program = compile(<<~CUDA)
      #include <cstdint>
      struct Job { char sign; int64_t amount; int* out; };
      namespace { __global__ void run(Job job) { *job.out = job.sign * job.amount; } }
      int main() { run<<<1, 1>>>({}); }
    CUDA
    program[:run].launch({ sign: 2, amount: 21, out: out = ints(0) }, threads: 1)
    expect([out[0], program.sizeof("Job")]).to eq([42, 24])
  end

  it "compiles again for another card, and finds a kernel of an unnamed namespace there" do
    program = compile("namespace { __global__ void total(int* x) { *x = __reduce_add_sync(1, 1); } }")
    graph = capture { program[:total].launch(ints(0), threads: 1) }
    expect(graph).to run_on("sm_86")
    expect(graph).not_to run_on("sm_75")
  end

  it "holds what the options ask for to the preflight" do
    expect { compile(Images::ANSWER, options: ["-arch=sm_121a"]) }.to raise_error(CudaGraph::ArchitectureError)
    expect(compile(Images::ANSWER, options: ["-arch=compute_75"]).preflight.to_s).to include("PTX for sm_75")
  end

  it "lets a kernel set a loop's condition" do
    count = compile(<<~CUDA)[:count]
      __global__ void count(int* x, cudaGraphConditionalHandle more) { cudaGraphSetConditional(more, ++*x < 5); }
    CUDA
    x = ints(0)
    more = CudaGraph::Condition.new(default: 1)
    replay { |stream| stream.while_loop(more) { |body| body.launch(count, x, more, threads: 1) } }
    expect(x[0]).to eq(5)
  end

  it "shows the user's line in a fault", :simulator do
    path = file("wild.cu", "#include <stdio.h>\n__global__ void answer(int* x) {\n  x[1] = 1;\n}\nint main() {}")
    expect { answer_of(CudaGraph.load(path, compiler: :nvcc)) }.to raise_error(CudaGraph::KernelFault, /wild.cu:3,/)
  end

  it "is cached until a header changes, even one that only the host's compiler knows of" do
    file("with space/system.h", "#define SYSTEM 10")
    file("own.h", "#define VALUE (SYSTEM + 1)")
    file("k.cu", %(#include <system.h>\n#include "own.h"\n#{source}))
    answers = value_from(<<~RUBY, env: { "CPATH" => "#{folder}/with space", **watched_toolkit })
      Dir.chdir(#{folder.dump})
      [nil, nil, ["own.h", "#define VALUE (SYSTEM + 2)"], ["with space/system.h", "#define SYSTEM 20"], nil].map do |edit|
        File.write(*edit) if edit
        CudaGraph.load("k.cu", compiler: :nvcc)[:answer].launch(x = Buffer.new(1, dtype: :int32), threads: 1)
        [x[0], File.readlines("runs").size]
      end
    RUBY
    expect(answers).to eq([[11, 1], [11, 1], [12, 2], [22, 3], [22, 3]])
    expect(Dir.children("#{folder}/tmp")).to eq([])
  end

  describe "an interrupt" do
    # While the file `hang` is there, nvcc waits for a child, and both leave their ids in it.
    let(:env) do
      watched_toolkit(%(cd '#{folder}'; if [ -e hang -a "$2" ]; then sleep 30 & echo $$ $! > hang; wait; fi))
    end
    let(:helpers) do
      <<~RUBY
        Dir.chdir(#{folder.dump})
        def interrupted(action)
          File.write("hang", "")
          Thread.new { sleep 0.01 until File.size?("hang"); action.call }
          yield
        rescue Interrupt, Timeout::Error => e
          left = File.read("hang").split.select { |id| File.exist?("/proc/\#{id}") }
          File.delete("hang")
          [e.class.name, left, Dir.children("tmp")]
        end
      RUBY
    end

    it "kills nvcc and its children, leaves no zombie and no file, and lets the next compilation run" do
      outcomes = value_from(<<~RUBY, env:)
        require "timeout"
        #{helpers}
        compile = -> { CudaGraph.compile("__global__ void k() {} // \#{Dir.pwd}", compiler: :nvcc) }
        [interrupted(-> { Process.kill("INT", $$) }, &compile),
         interrupted(-> { Thread.main.raise(Timeout::Error) }, &compile), compile.call.kernel_names]
      RUBY
      expect(outcomes).to eq([["Interrupt", [], []], ["Timeout::Error", [], []], ["k"]])
    end

    it "does not cost a program its programmatic edges" do
      skip "needs compute capability 9.0" if card.compute_capability_major < 9
      outcomes = value_from(<<~RUBY, env:)
        require "timeout"
        #{helpers}
        k = CudaGraph.compile("__global__ void k(int* x) { ++*x; } // \#{Dir.pwd}", compiler: :nvcc)[:k]
        x = Buffer.new(1, dtype: :int32)
        graph = Graph.capture { 2.times { k.launch(x, threads: 1) } }
        [interrupted(-> { Process.kill("INT", $$) }) { graph.instantiate(optimize: true) },
         graph.instantiate(optimize: true, fuse: false).run.optimized_graph.reasons.count(&:programmatic?), x[0]]
      RUBY
      expect(outcomes).to eq([["Interrupt", [], []], 1, 2])
    end
  end
end
