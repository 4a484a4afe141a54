# frozen_string_literal: true

RSpec.describe CudaGraph::Kernel do
  program = nil

  before do
    program ||= CudaGraph.compile(<<~CUDA)
      struct Pair { char tag; double value; };
      __global__ void scalars(double* out, signed char a, unsigned short b, int c, unsigned long long d, float e,
                              double f, bool g, Pair h, const int* i) {
        double all[] = {(double)a, (double)b, (double)c, (double)d, e, f, (double)g, h.tag + h.value, i ? *i : -1.0};
        for (int k = 0; k < 9; k++) out[k] = all[k];
      }
      extern "C" __global__ void untyped(unsigned* out, unsigned value, float scale) { *out = value + 2 * scale; }
      extern "C" __global__ void raw(int* out, int value) { *out = value; }
      __global__ void __launch_bounds__(64) narrow(int* count) { atomicAdd(count, 1); }
      __global__ void last_shared(int* out, int index) {
        extern __shared__ int cells[];
        if (threadIdx.x == 1) cells[index] = 7;
        __syncthreads();
        if (threadIdx.x == 0) *out = cells[index];
      }
    CUDA
  end

  let(:out) { CudaGraph::Buffer.new(9, dtype: :float64) }
  let(:args) { [out, -128, 65_535, -7, 2**63, 3, 0.1, true, [2, 0.5].pack("cx7d"), nil] }

  describe "keywords" do
    let(:count) { CudaGraph::Buffer.new(1, dtype: :int32) }
    let(:nils) { { threads: nil, shared_memory: nil, cooperative: nil, cluster: nil, priority: nil } }

    it "are read in any order, nil ones too" do
      graph = capture { |stream| stream.launch(program[:narrow], count, label: :it, **nils, block: 3, grid: 2) }
      expect([graph.nodes.map(&:label), graph.instantiate.run && count[0]]).to eq([[:it], 6])
    end

    it "are refused if one is unknown, whatever its value and however many others there are" do
      [{ colour: 1 }, { colour: nil }, { "grid" => 1 }].product([{}, { label: nil, **nils }]) do |unknown, others|
        expect { CudaGraph::Stream.default.launch(program[:narrow], count, grid: 1, block: 1, **others, **unknown) }
          .to raise_error(ArgumentError, "unknown keyword: #{unknown.keys.first.inspect}")
      end
      expect(count[0]).to eq(0)
    end
  end

  describe "arguments" do
    it "are converted by the kernel's signature" do
      program[:scalars].launch(*args, threads: 1)
      expect(out.to_a).to eq([-128, 65_535, -7, 2.0**63, 3, 0.1, 1, 2.5, -1])
    end

    it "are the same when captured, and a packed String is copied" do
      args[4] = 2**40
      graph = capture { program[:scalars].launch(*args, threads: 1) }
      program[:scalars].launch(*args, threads: 1)
      queued = out.to_a
      args[8].replace([0, 0].pack("cx7d"))
      out.write([0] * 9)
      expect([queued, graph.instantiate.run && out.to_a]).to all(eq([-128, 65_535, -7, 2**40, 3, 0.1, 1, 2.5, -1]))
    end

    it "arrive whole however many there are, queued or captured" do
      { "char" => [15, 16], "long long" => [7, 8, 15, 16] }.each do |type, counts|
        counts.each do |count|
          weighed = (1..count).map { |index| "#{index} * a#{index}" }.join(" + ")
          parameters = (1..count).map { |index| ", #{type} a#{index}" }.join
          sum = CudaGraph.compile("__global__ void sum(int* out#{parameters}) { *out += #{weighed}; }")[:sum]
          sum.launch(total = ints(0), *1..count, threads: 1)
          replay { sum.launch(total, *1..count, threads: 1) }
          expect([type, count, total[0]]).to eq([type, count, 2 * (1..count).sum { |index| index**2 }])
        end
      end
    end

    it "are described by parameters" do
      expect(kernel(:saxpy).parameters.map(&:to_a)).to eq([["int", 4], ["float", 4], ["const float*", 8],
                                                           ["float*", 8]])
    end

    it "may be a PinnedBuffer, or a uint8 buffer for any pointer" do
      [pinned_ints(5), CudaGraph::Buffer.from([5, 0, 0, 0], dtype: :uint8)].each do |buffer|
        program[:scalars].launch(*args[..-2], buffer, threads: 1)
        expect(out[8]).to eq(5)
      end
    end

    {
      [1, 128] => [RangeError, /scalars: argument 2 \(signed char\) must be within -128..127, not 128/],
      [2, -1] => [RangeError, /argument 3 .* 0..65535/],
      [4, 2**64] => [RangeError, /argument 5/],
      [3, 1.0] => [TypeError, /argument 4 \(int\) must be an Integer, not 1.0/],
      [3, nil] => [TypeError, /argument 4 .* not nil/],
      [3, :seven] => [TypeError, /scalars: argument 4 .* not Symbol/],
      [5, "1.0"] => [TypeError, /argument 6 .* not a String/],
      [7, 2] => [RangeError, /argument 8/],
      [8, "short"] => [ArgumentError, /argument 9 .* 16 bytes/],
      [9, 4096] => [TypeError, /argument 10 .* must be a Buffer/],
      [9, [1]] => [TypeError, /argument 10 .* not Array/]
    }.each do |(index, value), (error, message)|
      it "raise #{error} for #{value.inspect} in position #{index + 1}, before anything is queued" do
        args[4] = 1 # A Bignum would send every case the long way.
        args[index] = value
        expect { program[:scalars].launch(*args, threads: 1) }.to raise_error(error, message)
        expect(out.to_a).to all(be_zero)
      end
    end

    it "must be as many as the parameters" do
      expect { kernel(:add).launch(ints(0), threads: 1) }
        .to raise_error(ArgumentError, "wrong number of arguments for add(int*, int) (given 1, expected 2)")
    end

    it "must have the dtype of a typed pointer" do
      expect { kernel(:add).launch(floats(0), 1, threads: 1) }
        .to raise_error(TypeError, /add: argument 1 \(int\*\) must be a buffer of int32, not a buffer of 1 float32/)
    end

    it "may be whatever fits where PTX is all that is known" do
      x = ints(0)
      program[:raw].launch(x.address, (2**32) - 1, threads: 1)
      expect(x[0]).to eq(-1)
      program[:untyped].launch(x, 3, 2, threads: 1)
      expect(x[0]).to eq(7)
      expect { program[:raw].launch(x, 2**32, threads: 1) }.to raise_error(RangeError)
    end
  end

  describe "parameters that only PTX can declare" do
    include Images

    def kernel_taking(parameter)
      text = ".version 8.1\n.target sm_75\n.address_size 64\n.entry k(.param #{parameter}) { ret; }"
      CudaGraph.load(file("k.ptx", text))[:k]
    end

    it "refuses to load more bytes of them than a launch can pass" do
      [32_765, 10**12].each do |bytes|
        expect { kernel_taking(".b8 p[#{bytes}]") }
          .to raise_error(CudaGraph::CompileError, /k has #{bytes} bytes of parameters, over the limit of 32764/)
      end
    end

    it "passes as many bytes as a launch can", :simulator do
      graph = capture { kernel_taking(".b8 p[32764]").launch("x" * 32_764, threads: 1) }
      expect(graph.instantiate.run.launch_count).to eq(1)
    end

    it "takes no buffer for a .ptr that is not the size of an address", :simulator do
      { ".u32 .ptr p" => "an Integer", ".b128 .ptr p" => "a packed String" }.each do |parameter, wanted|
        expect { kernel_taking(parameter).launch(ints(0), threads: 1) }.to raise_error(TypeError, /must be #{wanted}/)
      end
    end
  end

  describe "shapes" do
    def shape_of(**shape)
      CudaGraph::Buffer.new(7, dtype: :uint32).tap { |sizes| kernel(:shape).launch(sizes, **shape) }.to_a
    end

    it "have up to three dimensions" do
      expect(shape_of(grid: [2, 3, 4], block: [5, 6], shared_memory: 64)).to eq([2, 3, 4, 5, 6, 1, 64])
    end

    it "cover threads: with blocks of 256 at most, or of block:" do
      shapes = [{ threads: 3 }, { threads: 257 }, { threads: 100, block: 32 }]
      expect(shapes.map { |shape| shape_of(**shape).values_at(0, 3) }).to eq([[1, 3], [2, 256], [4, 32]])
    end

    it "run the surplus threads, and none for threads: 0" do
      count = ints(0)
      [257, 0].each { |threads| kernel(:count_threads).launch(count, threads:) }
      replay { |stream| stream.launch(kernel(:count_threads), count, threads: 0) }
      expect(count[0]).to eq(512)
    end

    it "keep to a kernel's launch bounds" do
      count = ints(0)
      program[:narrow].launch(count, threads: 128)
      expect(count[0]).to eq(128)
      expect { program[:narrow].launch(count, grid: 1, block: 65) }.to raise_error(ArgumentError, /at most 64/)
    end

    it "allow more than 48 KB of dynamic shared memory" do
      x = ints(0)
      program[:last_shared].launch(x, 14_999, threads: 2, shared_memory: 60_000)
      expect(x[0]).to eq(7)
    end

    [
      {}, { grid: 1 }, { grid: 1, block: 1, threads: 1 }, { grid: 0, block: 1 }, { grid: [1, 65_536], block: 1 },
      { grid: 1, block: 1025 }, { grid: 1, block: [32, 33] }, { grid: 1, block: [1, 1, 65] }, { threads: -1 },
      { grid: [1, 1, 1, 1], block: 1 }, { grid: [], block: 1 }, { threads: 4, block: [2, 2] }, { threads: 2**70 },
      { threads: 1, shared_memory: 1 << 20 }
    ].each do |shape|
      it "refuse #{shape}" do
        expect { shape_of(**shape) }.to raise_error(ArgumentError, /grid:|block:|threads:|shared_memory:/)
      end
    end
  end

  it "launches on the innermost capture's stream unless told otherwise" do
    x = ints(0)
    graph = capture { kernel(:add).launch(x, 1, threads: 1) }
    expect([graph.node_count, x[0]]).to eq([1, 0])
  end
end
