# frozen_string_literal: true

RSpec.describe "An argument that is a Hash, an Array or a Complex" do
  include Images

  before(:context) { @program = CudaGraph.load("#{__dir__}/structs.cu") }

  attr_reader :program

  let(:out) { CudaGraph::Buffer.new(9, dtype: :float64) }

  def seen(name, *args, from: program) = from[name].launch(out, *args, threads: 1) && out.to_a

  describe "for a struct" do
    let(:scene) do
      { is_on: true, ranges: [{ first: -3 }, { "last" => 2**40 }], matrix: [[0, 1.5], [0, 0, 2.5]], mode: -1,
        "half" => 0.25, brain: 3, corner: [6, 7] }
    end
    let(:values) { [1, -3, 2**40, 1.5, 2.5, -1, 0.25, 3, 7] }

    it "fills the fields by name, however it is launched" do
      kernel = program[:scene]
      runs = [-> { kernel.launch(out, scene, threads: 1) },
              -> { CudaGraph::Stream.default.launch(kernel, out, scene, threads: 1) },
              -> { replay { |s| s.launch(kernel, out, scene, threads: 1) } },
              -> { CudaGraph::Graph.new.tap { _1.add_kernel(kernel, out, scene, threads: 1) }.instantiate.run }]
      expect(runs.map { |run| out.write([0] * 9) && run.call && out.to_a }).to all(eq(values))
    end

    it "leaves the other fields zero" do
      expect([seen(:scene, scene), seen(:scene, { brain: 2 }), seen(:scene, {})])
        .to eq([values, [0, 0, 0, 0, 0, 0, 0, 2, 0], [0] * 9])
    end

    it "is copied, and read back as it was given" do
      node = capture { |s| s.launch(program[:scene], out, scene, threads: 1) }.nodes.first
      given = Marshal.load(Marshal.dump(scene))
      scene[:matrix].clear
      expect(node.args).to eq([out, given])
    end

    it "is not taken for the keywords, nor they for it" do
      kernel = CudaGraph.compile("struct S { int threads; }; __global__ void k(int* x, S s) { *x = s.threads; }")[:k]
      expect { kernel.launch(ints(0), { threads: 5 }) }.to raise_error(ArgumentError, /threads:/)
      expect { kernel.launch(ints(0), threads: 5) }.to raise_error(ArgumentError, /given 1, expected 2/)
      expect(ints(0).tap { |x| kernel.launch(x, { threads: 5 }, threads: 1) }[0]).to eq(5)
    end

    it "takes a packed String for a part" do
      expect(seen(:scene, { ranges: [[-3, 0].pack("sx6q")], corner: [6, 7].pack("l2") }).values_at(1, 8)).to eq([-3, 7])
    end

    it "has inherited and private fields, qualified where they clash" do
      fields = { id: 1, "Left::id": 2, "Left::tag": 3, "Right::tag": 4, left: 5, right: 6, kept: 7, own: 8 }
      expect(seen(:both, fields).first(8)).to eq([*1..8])
      expect { seen(:both, { tag: 1 }) }.to raise_error(ArgumentError, /no field tag; it has Left::id, Left::tag, left/)
    end

    it "has the members of an anonymous union" do
      expect([{ whole: 9 }, { tag: 1, real: 0.5 }].map { seen(:tagged, _1).first(2) }).to eq([[0, 9], [1, 0.5]])
    end

    it "has bit-fields" do
      expect(seen(:flags, { low: 7, small: -8, bit: true, wide: 2**63 }).first(4)).to eq([7, -8, 1, 2**63])
    end

    it "has bit-fields as wide as their types that begin within a byte" do
      expect(seen(:tight, { byte: 201, word: 2**31 }).first(3)).to eq([0, 201, 2**31])
    end

    it "fills one of a template instance that is compiled later" do
      expect([seen("row<short, 3>", { cells: [-1, 0, 4] }), seen("row<double, 2>", [0.5, 8])].map { _1.first(2) })
        .to eq([[-1, 4], [0.5, 8]])
    end

    {
      [:scene,
       { colour: 1 }] => [ArgumentError, "has no field colour; it has is_on, ranges, matrix, mode, half, brain"],
      [:scene, { ranges: [{}, { end: 1 }] }] =>
        [ArgumentError, "has no field ranges[1].end; ranges[1] (Range) has first, last"],
      [:scene,
       { ranges: [{ first: 0.5 }] }] => [TypeError, "field ranges[0].first (short) must be an Integer, not 0.5"],
      [:scene, { ranges: [{ first: 2**15 }] }] => [RangeError, "ranges[0].first (short) must be within -32768..32767"],
      [:scene, { ranges: [1] }] => [TypeError, "must be a Hash of its fields (first, last) or a packed String, not 1"],
      [:scene,
       { ranges: [{ last: :far }] }] => [TypeError, "argument 2 field ranges[0].last must be a Buffer, a number"],
      [:scene,
       { matrix: [[1, 2, 3, 4]] }] => [ArgumentError, "matrix[0] (float[3]) must have at most 3 elements, not 4"],
      [:scene,
       { matrix: {} }] => [TypeError, "field matrix (float[2][3]) must be an Array or a packed String, not Hash"],
      [:scene, { half: [1] }] => [TypeError, "field half (__half) must be a number, not Array"],
      [:scene, { corner: [1] }] => [ArgumentError, "field corner (int2) must have 2 elements, not 1"],
      [:scene, { corner: 1i }] => [TypeError, "must be an Array, a Hash of its fields (x, y) or a packed String"],
      [:scene, { is_on: nil }] => [TypeError, "field is_on (bool) must be true or false, not nil"],
      [:scene, { 1 => 2 }] => [TypeError, "argument 2 must have Symbols or Strings as keys, not Integer"],
      [:scene, { mode: 0, "mode" => 1 }] => [ArgumentError, "is given mode twice"],
      [:scene, [true]] => [TypeError, "must be a Hash of its fields (is_on, "],
      [:tagged,
       { real: 1, pointer: nil }] => [ArgumentError, "both real and pointer, which share the memory of a union"],
      [:flags, { low: 8 }] => [RangeError, "field low (unsigned int) must be within 0..7, not 8"],
      [:flags, { wide: nil }] => [TypeError, "field wide (unsigned long long) must be an Integer, not nil"],
      [:flags, { small: 8 }] => [RangeError, "must be within -8..7, not 8"]
    }.each do |(name, value), (error, message)|
      it "raises #{error} for #{value}, before anything is queued" do
        out.write([5] * 9)
        expect { seen(name, value) }.to raise_error(error, start_with("#{name}: argument 2").and(include(message)))
        expect(out.to_a).to all(eq(5))
      end
    end

    it "refuses one with virtual functions" do
      expect { program[:dynamic].launch({ a: 1 }, threads: 1) }
        .to raise_error(TypeError, /must be a packed String, since it has virtual functions/)
    end

    it "refuses a value that contains itself, is very deep, or stands for very many" do
      odd = [{}.tap { _1[:ranges] = [_1] }, 100_000.times.reduce([]) { |inner, _| [inner] }]
      odd.each { |it| expect { seen(:scene, it) }.to raise_error(ArgumentError, /32 deep, or contains itself/) }
      [30.times.reduce([]) { |inner, _| [inner, inner] }, ["x" * 100_000] * 100_000].each do |value|
        expect { seen(:scene, value) }.to raise_error(ArgumentError, /far more than a launch can pass/)
      end
    end

    it "fills the top of a type that is nested very deep" do
      deep = CudaGraph.compile(<<~CUDA)
        template <int N> struct Nest { int own; Nest<N - 1> inner; };
        template <> struct Nest<0> { int own; };
        __global__ void k(double* out, Nest<150> nest) { *out = nest.inner.own; }
      CUDA
      expect(seen(:k, { inner: { own: 4 } }, from: deep).first).to eq(4)
    end
  end

  describe "for a vector or a complex number" do
    let(:vectors) { [[1.5, 2, 3], [0, 0, 0, 255], { y: 9 }, [1, 0.5]] }

    it "fills it, also where the program has no source" do
      loaded = CudaGraph.load(file("structs.ptx", program.ptx))
      expect([program, loaded].map { seen(:vectors, *vectors, from: _1).first(5) }).to all(eq([1.5, 3, 255, 9, 0.5]))
    end

    it "names a bad element" do
      vectors[1][2] = 256
      expect { seen(:vectors, *vectors) }.to raise_error(RangeError, /argument 3 \(uchar4\) element \[2\] .* 0..255/)
    end

    it "takes a Complex for any pair of floats, and reads it back" do
      complex = CudaGraph.compile(<<~CUDA)
        #include <cuComplex.h>
        #include <cuda/std/array>
        #include <cuda/std/complex>
        struct More { cuda::std::array<cuda::std::complex<double>, 2> roots; cuComplex turn; };
        __global__ void k(double* out, cuComplex a, cuDoubleComplex b, cuda::std::complex<float> c, More more) {
          double all[] = {a.x, a.y, b.x, b.y, c.real(), c.imag(), more.roots[1].real(), more.roots[1].imag(), more.turn.y};
          memcpy(out, all, sizeof(all));
        }
      CUDA
      args = [out, Complex(1, 2), Complex(0.1, -4), Complex(5, 6.5), { roots: [0i, [7, 8]], turn: 9i }]
      graph = capture { |s| s.launch(complex[:k], *args, threads: 1) }
      expect([graph.instantiate.run && out.to_a,
              graph.nodes.first.args]).to eq([[1, 2, 0.1, -4, 5, 6.5, 7, 8, 9], args])
      expect { seen(:k, Complex(1r / 3, 0), *args[2..], from: complex) }.to raise_error(TypeError, /real .* Rational/)
    end
  end

  describe "and the compiler" do
    let(:source) { "struct S { EXTRA int a; }; __global__ void k(double* out, S s) { *out = s.a; }" }

    it "cannot fill a struct of a program with no source" do
      text = source.sub("EXTRA", "")
      images = { "k.ptx" => ptx(own_target, text) }
      images["k.cubin"] = cubin(own_target, text) if CudaGraph.backend == :cuda
      images.each do |name, image|
        expect { seen(:k, { a: 1 }, from: CudaGraph.load(file(name, image))) }
          .to raise_error(TypeError, /must be a packed String: .*#{name} was loaded without its source/)
      end
    end

    [[], ["-G"], ["-G", "-dopt=on"], ["--dopt", "on", "-lineinfo"], ["-arch=compute_75"]].each do |options|
      it "sees the struct as the kernel does with the options #{options}" do
        fields = "\n#ifdef __CUDACC_DEBUG__\nint a, b;\n#else\nint b, a;\n#endif\nPADDING"
        built = CudaGraph.compile(source.sub("EXTRA int a;", fields), options: ["-DPADDING=char c;", *options])
        expect(seen(:k, { a: 1, b: 2, c: 3 }, from: built).first).to eq(1)
      end
    end

    it "is run once more for the first Hash, and for no other argument" do
      count = -> { Dir.children(ENV.fetch("CUDA_GRAPH_CACHE")).size }
      text = "#{source.sub("EXTRA", "")} __global__ void v(double* out, float2 v) {} // #{rand}"
      fresh = CudaGraph.compile(text)
      expect { seen(:k, [2].pack("l"), from: fresh) && seen(:v, [1, 2], from: fresh) }.not_to change(&count)
      expect { 2.times { seen(:k, { a: 3 }, from: fresh) } }.to change(&count).by(1)
      expect { seen(:k, { a: 3 }, from: CudaGraph.compile(text)) }.not_to change(&count)
    end

    it "leaves the code of later programs as it would have been" do
      script = <<~RUBY
        first = compile("struct S { int a; }; __global__ void k(S s) {}")
        later = -> { compile("struct V { int* p[2]; }; __global__ void k(const __grid_constant__ V v) { *v.p[1] = 1; }").ptx }
        before = later.call
        first[:k].launch({ a: 1 }, threads: 1)
        print later.call == before
      RUBY
      expect(output_of(script.gsub("compile", "CudaGraph.compile"), env: { "CUDA_GRAPH_CACHE" => "off" })).to eq("true")
    end

    it "describes the structs of a whole program that nvcc compiled", :nvcc do
      whole = CudaGraph.compile(<<~CUDA, compiler: :nvcc)
        #ifdef __CUDACC_DEBUG__
        template <class T> struct S { T a, b; };
        #else
        template <class T> struct S { T b, a; };
        #endif
        namespace { __global__ void k(double* out, S<int> s) { *out = s.a; } }
        template <class T> static __global__ void t(double* out, S<T> s) { *out = s.b; }
        int main() { k<<<1, 1>>>(nullptr, {}); }
      CUDA
      expect([:k, "t<short>"].map { |name| seen(name, { a: 1, b: 2 }, from: whole).first }).to eq([1, 2])
      expect(whole.sizeof("S<double>")).to eq(16)
      expect { whole.sizeof("Missing") }.to raise_error(KeyError, /no complete type named Missing/)
    end

    it "refuses to describe a struct whose header has changed" do
      file("s.h", "struct S { int a, b; };")
      loaded = CudaGraph.load(file("k.cu", "#include \"s.h\"\n#{source[/__global__.*/]}"))
      file("s.h", "struct S { int b, a; };")
      expect { seen(:k, { a: 1 }, from: loaded) }.to raise_error(CudaGraph::InvalidOperationError, /has changed/)
      file("s.h", "struct S { int a, b; };")
      expect(seen(:k, { a: 1 }, from: loaded).first).to eq(1)
    end
  end
end
