# frozen_string_literal: true

RSpec.describe "The standard headers under NVRTC" do
  include Images

  let(:c_headers) { %w[stdint inttypes stddef stdio stdlib string math float limits assert stdbool time] }
  let(:cpp_headers) { %w[algorithm limits type_traits utility tuple array complex initializer_list] }
  let(:headers) { [*c_headers.flat_map { |name| ["#{name}.h", "c#{name}"] }, "sys/types.h", "cuda.h", *cpp_headers] }

  def includes(*names) = names.map { |name| "#include <#{name}>\n" }.join

  # Each expression's value on the device. `zero` keeps the compiler from working it out.
  def values(preamble, expressions, **settings)
    body = expressions.map.with_index { |expression, index| "out[#{index}] = (#{expression});\n" }.join
    program = CudaGraph.compile("#{preamble}\n__global__ void k(double* out, int zero) {\n#{body}}", **settings)
    out = CudaGraph::Buffer.new(expressions.size, dtype: :float64)
    program[:k].launch(out, 0, threads: 1)
    out.to_a
  end

  def expect_values(preamble, table) = expect(table.keys.zip(values(preamble, table.keys)).to_h).to match(table)

  def near(value) = be_within(1e-6).of(value)

  it "each compile alone, twice over" do
    expect(headers.map { |name| answer_of(CudaGraph.compile(includes(name, name) + Images::ANSWER)) }).to all(eq(42))
  end

  it "compile before and after NVIDIA's, with no warning" do
    nvidias = %w[cuda_runtime.h cuda_fp16.h cooperative_groups.h cuda/std/cstdint cuda/std/cfloat]
    file("before.cu", includes(*headers, *nvidias))
    file("after.cu", includes(*nvidias, *headers.reverse))
    expect(command(*%w[check before.cu after.cu --arch sm_90])).to have_attributes(err: "", status: be_success)
  end

  it "have C's constants and types" do
    included = includes(*c_headers.map { |name| "#{name}.h" }, "cuda.h")
    expect_values("#{included} struct S { char c; double d; }; __device__ float low = -INFINITY;",
                  "FLT_MAX" => (2 - (2.0**-23)) * (2**127), "FLT_MIN" => 2.0**-126, "FLT_EPSILON" => 2.0**-23,
                  "DBL_MAX" => Float::MAX, "DBL_MIN" => Float::MIN, "DBL_EPSILON" => Float::EPSILON,
                  "M_PI" => Math::PI, "M_E" => Math::E, "M_SQRT2" => Math.sqrt(2), "M_LN2" => Math.log(2),
                  "low" => -Float::INFINITY, "HUGE_VAL" => Float::INFINITY, "NAN" => be_nan, "sizeof(NAN)" => 4,
                  "INT_MIN" => -(2**31), "UINT_MAX + 1" => 0, "LONG_MIN" => -(2**63), "INT8_MIN" => -128,
                  "UINT16_MAX" => 65_535, "UINT64_MAX % 1000" => 615, "SIZE_MAX >> 60" => 15,
                  "INT64_C(1) << 40" => 2**40, "uint8_t(zero + 257)" => 1, "sizeof(uintptr_t)" => 8,
                  "offsetof(S, d)" => 8, "CUDA_VERSION / 1000" => 12..13, "sizeof(CUtensorMap)" => 128)
  end

  it "take integers and mixed types in math functions, and keep a float a float" do
    expect_values("#{includes("cmath", "cstdlib")} using namespace std;",
                  "sqrt(zero + 49)" => 7, "std::sqrt(zero + 2)" => Math.sqrt(2), "sizeof(std::exp(1.f))" => 4,
                  "pow(zero + 2.f, 0.5)" => near(Math.sqrt(2)), "std::pow(zero + 2, 10)" => near(1024),
                  "fmax(zero + 1.5f, 2)" => 2, "std::abs(zero - 2.5)" => 2.5, "abs(zero - 3)" => 3,
                  "std::isnan(zero / 0.f)" => 1, "std::floor(zero + 3u)" => 3, "fma(zero + 2, 3.f, 0.5)" => 6.5)
  end

  it "have the C++ library, with or without its namespace" do
    preamble = <<~CUDA
      #{includes(*cpp_headers)}using namespace std;
      template <class T, std::enable_if_t<std::is_integral_v<T>, int> = 0> __device__ int kind(T) { return 1; }
      template <class T, enable_if_t<is_floating_point<T>::value, int> = 0> __device__ int kind(T) { return 2; }
      __device__ int swapped(int a, int b) { auto [x, y] = make_pair(a, b); swap(x, y); return std::move(x) * 10 + y; }
      __device__ complex<float> z(int zero) { return {zero + 3.f, 4.f}; }
    CUDA
    expect_values(preamble, "std::min(zero + 3, 4)" => 3, "max(zero + 3, 4)" => 4, "std::max({1, zero + 9, 4})" => 9,
                            "std::clamp(zero + 7.5, 0.0, 5.0)" => 5, "kind(1) * 10 + kind(1.f)" => 12,
                            "swapped(zero + 1, 2)" => 21, "get<1>(std::make_tuple(1, zero + 6))" => 6,
                            "numeric_limits<short>::lowest()" => -32_768, "std::array<int, 3>{4, 5, 6}[zero + 1]" => 5,
                            "std::abs(z(zero))" => near(5), "abs(z(zero))" => near(5), "norm(z(zero))" => 25,
                            "(z(zero) * conj(z(zero))).real()" => 25, "std::sqrt(z(zero)).imag()" => near(1),
                            "std::exp(z(zero) - 3.f).real()" => near(Math.cos(4)), "NAN" => be_nan)
  end

  it "have the loops of <algorithm>" do
    on = ->(code) { "[&] { int a[] = {zero + 1, 3, 3, 8, 9}, *e = a + 5, b[5] = {}; #{code}; }()" }
    odd = "[](int x) { return x % 2; }"
    table = { "return std::lower_bound(a, e, 3) - a" => 1, "return std::upper_bound(a, e, 3) - a" => 3,
              "return std::binary_search(a, e, 8) - std::binary_search(a, e, 4)" => 1,
              "return std::find(a, e, 8) - a" => 3, "return std::count(a, e, 3)" => 2,
              "return std::count_if(a, e, #{odd})" => 4, "return std::minmax(a[3], a[1]).first" => 3,
              "return std::all_of(a, e, #{odd})" => 0, "return std::any_of(a, e, #{odd})" => 1,
              "return std::none_of(b, b + 5, #{odd})" => 1,
              "std::reverse(a, e); return (std::min_element(a, e) - a) * 10 + *std::max_element(a, e)" => 49,
              "std::copy(a, e, b); return std::equal(a, e, b)" => 1,
              "std::copy_n(a + 3, 2, b); return b[1] + b[2]" => 9,
              "std::fill(a, a + 2, 7); std::fill_n(a + 2, 1, 5); return a[1] * 100 + a[2] * 10 + a[3]" => 758,
              "std::transform(a, e, b, #{odd}); return b[2] - b[3]" => 1,
              "int n = 0; std::for_each(a, e, [&](int x) { n += x; }); return n" => 24 }
    expect_values(includes("algorithm"), table.transform_keys(&on))
  end

  it "need no #include for the names that nvcc knows without one" do
    expect_values("", "M_PI" => Math::PI, "-INFINITY" => -Float::INFINITY, "FLT_MAX > 3e38" => 1,
                      "INT_MAX" => (2**31) - 1, "isinf(HUGE_VALF)" => 1,
                      "uint32_t(zero - 1)" => (2**32) - 1, "uint(zero + 2)" => 2, "std::min(zero + 1, 2)" => 1,
                      "std::numeric_limits<int>::min()" => -(2**31), "sqrt(zero + 9)" => 3, "std::cos(0.f)" => 1)
  end

  it "need none in a template either, and hide no real mistake" do
    program = CudaGraph.compile("template <class T> __global__ void answer(T* x) { *x = T(M_PI) * 14; }")
    expect(answer_of(program, "answer<int>")).to eq(42)
    expect { CudaGraph.compile("__global__ void k(float* x) {\n*x = M_PI * radius; }") }
      .to raise_error(CudaGraph::CompileError, /\Asource.cu did not compile\nsource.cu\(2\).*"radius".*\n1 error/m)
  end

  it "honour an NDEBUG of the source's" do
    expect(values("#define NDEBUG\n#include <assert.h>", ["assert(zero), 1"])).to eq([1])
  end

  describe "give way to the user's own" do
    it "names, where nothing is included" do
      own = "typedef unsigned long uint64_t; constexpr float M_PI = 3; __device__ int NAN = 4;\n#ifndef INFINITY\n" \
            "#define INFINITY 5\n#endif\nnamespace std { __device__ int min(int, int) { return 6; } }"
      expect(values(own, ["M_PI", "NAN", "INFINITY", "std::min(1, 2)", "uint64_t(7)", "FLT_DIG"]))
        .to eq([3, 4, 5, 6, 7, 6])
    end

    it "names, beside others of the same header that it leaves to the gem" do
      own = "typedef unsigned long uint64_t; constexpr float M_PI = 3;"
      expect(values(own, ["M_PI", "M_E", "uint8_t(260)", "INT_MIN", "sizeof(int_least16_t)", "CHAR_MAX & 1"]))
        .to eq([3, Math::E, 4, -(2**31), 2, 1])
    end

    it "macros with the names that templates give their parameters" do
      own = %w[T A B X N Real Size].map { |name| "#define #{name} int\n" }.join + includes("math.h", "algorithm")
      expect(values(own, ["T(sqrt(zero + 10))", "std::max(1, 2)"])).to eq([3, 2])
    end

    it "uint64_t, as the host's C library has it, and limits for a type of the user's" do
      own = "#{includes("stdint.h")}typedef unsigned long uint64_t;"
      expect(values(own, ["uint64_t(zero - 1) >> 62"])).to eq([3])
      own = "#{includes("limits")}struct Digit;
             namespace std { template <> struct numeric_limits<Digit> { static const int radix = 10; }; }"
      expect(values(own, ["std::numeric_limits<Digit>::radix"])).to eq([10])
    end

    it "macros and typedefs, before or after an #include" do
      own = "#define M_PI 3\ntypedef unsigned uint32_t;\n#{includes("math.h", "stdint.h", "float.h")}#define M_E 2\n" \
            "typedef unsigned char uint8_t;"
      expect(values(own, %w[M_PI M_E FLT_MAX], options: ["-DFLT_MAX=9"])).to eq([3, 2, 9])
    end

    it "headers: given, on the include path, or beside the file that names them" do
      file("path/stdint.h", "#define SECOND 2")
      file("lib/math.h", "#define THIRD 3")
      outer = file("lib/outer.h", %(#include "math.h"))
      preamble = includes("float.h", "stdint.h", outer, "cstdint", "math.h")
      settings = { headers: { "float.h" => "#define FIRST 1" }, options: ["-I#{folder}/path"] }
      expect(values(preamble, %w[FIRST SECOND THIRD std::uint8_t(260) std::sqrt(25)], **settings)).to eq([*1..5])
    end

    it "header that appears after the gem's was cached" do
      preamble = "#include <limits.h>"
      before = values(preamble, ["CHAR_BIT"], options: ["-I#{folder}"])
      file("limits.h", "#define CHAR_BIT 9")
      expect(before + values(preamble, ["CHAR_BIT"], options: ["-I#{folder}"])).to eq([8, 9])
    end
  end

  it "do not give way to a file that NVRTC would not find, or to the toolkit's cuda.h" do
    file("limits.h", "#error not this one")
    options = Toolchain::LIBRARIES.nvrtc(own_target).include_folders.map { |path| "-I#{path}" }
    expect(Dir.chdir(folder) { values(includes("limits.h", "cuda.h"), ["CHAR_BIT"], options:) }).to eq([8])
  end

  it "serve cuRAND, whose Philox gives the published first block for a zero key and counter", :curand do
    preamble = "#include <curand_kernel.h>\n__device__ unsigned word(int index) {
                  curandStatePhilox4_32_10_t state; curand_init(0, 0, index, &state); return curand(&state); }"
    expect(values(preamble, Array.new(4) { |index| "word(zero + #{index})" }))
      .to eq([0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8])
  end

  it "serve cuRAND's default generator, whose state a buffer keeps between replays", :curand do
    program = CudaGraph.compile(<<~CUDA)
      #include <curand_kernel.h>
      __global__ void seed(curandState* states) { curand_init(7, threadIdx.x, 0, states + threadIdx.x); }
      __global__ void draw(curandState* states, float* out) { out[threadIdx.x] = curand_normal(states + threadIdx.x); }
    CUDA
    program[:seed].launch(states = CudaGraph::Buffer.new(32 * 48), threads: 32)
    out = floats(*[0] * 32)
    executable = capture { program[:draw].launch(states, out, threads: 32) }.instantiate
    draws = Array.new(30) { executable.launch && out.to_a }.flatten
    expect([draws.uniq.size, draws.sum / 960, draws.sum { |x| x * x } / 960]).to match([960, -0.1..0.1, 0.85..1.15])
  end
end
