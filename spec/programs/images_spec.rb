# frozen_string_literal: true

RSpec.describe "Loading cubins and fatbins" do
  include Images

  let(:source) { <<~CUDA }
    struct Pair { int a; double b; };
    struct Large { int values[1200]; };
    __device__ int bias = 5;
    extern "C" __global__ void __launch_bounds__(64) sum(double* out, float f, Pair pair, char c, long long wide) {
      __shared__ double parts[100];
      parts[threadIdx.x] = f + pair.a + pair.b + c + wide + bias;
      __syncthreads();
      *out = parts[c - 3];
    }
    __global__ void last(Large large, int* out) { *out = large.values[1199]; }
  CUDA
  let(:program) { CudaGraph.load(file("k.cubin", cubin(own_target, source))) }
  let(:out) { CudaGraph::Buffer.new(1, dtype: :float64) }
  let(:arguments) { [out, 0.5, [10, 0.25].pack("lx4d"), 3, -100] }
  let(:total) { 0.5 + 10.25 + 3 - 100 + 5 }

  def total_of(program) = program[:sum].launch(*arguments, threads: 1).then { out[0] }

  def unusable(problem) = raise_error(CudaGraph::CompileError, /is not a usable image: .*#{problem}/)

  describe "a cubin" do
    it "has sizes for its parameters, and types where there is a C++ name" do
      expect(program.kernel_names).to contain_exactly("sum", "last")
      expect(program[:sum].parameters.map(&:bytesize)).to eq([8, 4, 16, 1, 8])
      expect(program[:last].parameters.map(&:to_a)).to eq([["Large", 4800], ["int*", 8]])
      expect(program.ptx).to be_nil
    end

    it "takes whatever fits, and nothing else" do
      launch = ->(index, value) { capture { program[:sum].launch(*arguments.dup.fill(value, index, 1), threads: 1) } }
      [[0, nil], [1, 7], [1, "abcd"], [4, 2**63], [4, out]].each do |given|
        expect(launch.call(*given).node_count).to eq(1)
      end
      { [1, out] => TypeError, [2, 1] => TypeError, [2, "ab"] => ArgumentError, [3, 256] => RangeError }
        .each { |given, error| expect { launch.call(*given) }.to raise_error(error, /sum: argument #{given[0] + 1}/) }
    end

    it "is held to its launch bounds and its static shared memory" do
      expect { program[:sum].launch(*arguments, grid: 1, block: 65) }.to raise_error(ArgumentError, /at most 64/)
      limits = [program, CudaGraph.compile(source)].map do |each|
        each[:sum].launch(*arguments, threads: 1, shared_memory: 1 << 20)
      rescue ArgumentError, RangeError => e
        e.message
      end
      expect(limits.first).to eq(limits.last).and include("shared_memory:")
    end

    it "runs, with its variables", :gpu do
      expect(total_of(program)).to eq(total)
      program.global(:bias, dtype: :int32).write([6])
      expect(total_of(program)).to eq(total + 1)
      expect(ints(0).tap { |x| program[:last].launch([*1..1200].pack("l*"), x, threads: 1) }[0]).to eq(1200)
    end

    it "can be captured but not run", :simulator do
      graph = capture { program[:sum].launch(*arguments, threads: 1) }
      [-> { program[:sum].launch(*arguments, threads: 1) }, -> { graph.instantiate.run },
       -> { program.global(:bias, dtype: :int32) }].each do |use|
        expect(&use).to raise_error(CudaGraph::UnsupportedError, /cubin.*The simulator runs PTX/)
      end
    end

    it "is refused wherever it is cut" do
      whole = cubin(own_target)
      [*0..70, *(71...whole.bytesize).step(61), whole.bytesize - 1].each do |length|
        expect { CudaGraph.load(file("cut.cubin", whole.byteslice(0, length))) }.to unusable("")
      end
    end

    it "is refused when a section lies outside it" do
      damaged = cubin(own_target).dup
      damaged[damaged.unpack1("Q<", offset: 40) + (4 * 64) + 24, 8] = [1 << 40].pack("Q<")
      expect { CudaGraph.load(file("k.cubin", damaged)) }.to unusable("truncated or damaged")
    end

    it "is refused when a field that the driver follows leads nowhere" do
      whole = cubin(own_target, source)
      headers = Array.new(whole.unpack1("v", offset: 60)) { |index| whole.unpack1("Q<", offset: 40) + (index * 64) }
      symbols, size = whole.unpack("Q<2", offset: headers.find { |at| whole.unpack1("V", offset: at + 4) == 2 } + 24)
      kernel = (symbols...symbols + size).step(24).find { |at| whole.getbyte(at + 4) == 0x12 }
      [*headers.flat_map { |at| [at + 27, at + 42, at + 46] }, kernel + 13, kernel + 19].each do |offset|
        damaged = whole.dup.tap { |bytes| bytes.setbyte(offset, 0x60) }
        expect { CudaGraph.load(file("k.cubin", damaged)) }.to unusable("truncated or damaged")
      end
    end

    it "is refused if it has yet to be linked, and passed over for PTX" do
      unlinked = cubin(own_target).dup.tap { |bytes| bytes.setbyte(16, 1) }
      expect { CudaGraph.load(file("k.cubin", unlinked)) }.to raise_error(CudaGraph::CompileError, /without -rdc/)
      calling = %(#{Images::ANSWER} __global__ void say() { printf("no"); })
      programs = [CudaGraph.load(file("k.fatbin", fatbin(unlinked, ptx("sm_75")))),
                  CudaGraph.compile(calling, options: ["-rdc=true"])]
      expect(programs.map { |each| [each.preflight.to_s[/PTX|cubin/], answer_of(each)] }).to all(eq(["PTX", 42]))
    end

    it "is told from other files" do
      expect { CudaGraph.load(file("k.cubin", source)) }.to unusable("does not begin as a cubin")
      expect { CudaGraph.load(file("k.cubin", File.binread(RbConfig.ruby, 4096))) }.to unusable("not for an NVIDIA GPU")
    end
  end

  describe "a fatbin" do
    let(:parts) { [cubin("sm_75", source), ptx("sm_75", source), cubin(own_target, source), ptx("sm_100a", source)] }

    [nil, :lz4, :zstd].each do |compression|
      it "gives the verdict for its best cubin, and runs, with #{compression || "no"} compression" do
        program = CudaGraph.load(file("k.fatbin", fatbin(*parts, compression:)))
        expect(program.preflight).to have_attributes(target: own_target, to_s: /a cubin/)
        expect(total_of(program)).to eq(total)
        expect(program.global(:bias, dtype: :int32).to_a).to eq([5])
      end
    end

    %w[none speed size].each do |mode|
      it "runs when nvcc made it with --compress-mode=#{mode}", :nvcc do
        number = own_target.delete_prefix("sm_")
        path = nvcc("k.fatbin", source, "-fatbin", "--compress-mode=#{mode}", "-Xfatbin=-compress-all",
                    "-gencode=arch=compute_#{number},code=[sm_#{number},compute_#{number}]")
        expect(CudaGraph.load(path).then { |loaded| [loaded.preflight.target, total_of(loaded)] })
          .to eq([own_target, total])
      end
    end

    it "takes the types of parameters from its PTX" do
      program = CudaGraph.load(file("k.fatbin", fatbin(*parts)))
      program[:sum].launch(*arguments.dup.fill(2, 1, 1), threads: 1)
      expect(out[0]).to eq(total + 1.5)
    end

    it "falls back on the latest PTX that suits both card and driver" do
      skip "needs a card that runs sm_80" if card.compute_capability_major < 8
      too_new = ptx(own_target).sub(/^\.version .*/, ".version 99.0")
      program = CudaGraph.load(file("k.fatbin", fatbin(ptx("sm_75"), ptx("sm_80"), too_new, cubin("sm_75"))))
      expect([program.preflight.target, answer_of(program)]).to eq(["sm_80", 42])
    end

    it "is judged for another card by all that it holds" do
      program = CudaGraph.load(file("k.fatbin", fatbin(cubin(own_target), cubin("sm_80"), ptx("sm_100"))))
      expect(%w[sm_86 sm_120].map { |name| run_on(name).matches?(program) }).to eq([true, true])
      expect(program).not_to run_on("sm_75") unless own_target == "sm_75"
    end

    it "is refused when it is cut, empty or wrongly compressed" do
      whole = fatbin(cubin(own_target), compression: :zstd)
      huge = whole.dup.tap { |bytes| bytes[72, 8] = [1 << 40].pack("Q<") }
      { whole.byteslice(0, 10) => "header is cut short", whole.chop => "its header says", fatbin => "neither a cubin",
        fatbin(cubin(own_target).byteslice(0, 900)) => "part 1, it is truncated", huge => "limit of 1024 MiB",
        whole.dup.tap { |bytes| bytes.setbyte(80, 0) } => "compressed code is damaged" }.each do |bytes, problem|
        expect { CudaGraph.load(file("k.fatbin", bytes)) }.to unusable(problem)
      end
    end
  end

  # A GPU would run machine code whose bits have changed, since an image has no checksum.
  it "loads an image with bytes changed at random, or says what is wrong", :simulator do
    random = Random.new(RSpec.configuration.seed)
    wholes = [cubin(own_target), *%i[lz4 zstd].map { |compression| fatbin(cubin(own_target), compression:) }]
    allow(Warning).to receive(:warn)
    outcomes = Array.new(300) do
      bytes = wholes.sample(random:).dup
      8.times { bytes.setbyte(random.rand(bytes.bytesize), random.rand(256)) }
      CudaGraph.load(file("k.cubin", bytes)).class
    rescue CudaGraph::CompileError, CudaGraph::ArchitectureError => e
      e.class
    end
    expect(outcomes).to include(CudaGraph::Program, CudaGraph::CompileError)
  end
end
