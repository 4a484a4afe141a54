# frozen_string_literal: true

RSpec.describe "Program#sizeof" do
  include Images

  let(:program) do
    CudaGraph.compile(<<~CUDA.chomp, options: ["-DLENGTH=5"])
      namespace ns { template <class T, int N> struct Row { char tag; T cells[N]; }; }
      typedef struct alignas(32) { char c; } Wide;
      struct Declared;
      __device__ int variable;
      __global__ void k() {} // The last line has no end.
    CUDA
  end

  it "gives the compiler's size of any type that the source can name" do
    sizes = { Wide: 32, "ns::Row<double, LENGTH>" => 48, "unsigned long long" => 8, "float3[2]" => 24,
              "Declared*" => 8 }
    expect(sizes.keys.to_h { |name| [name, program.sizeof(name)] }).to eq(sizes)
  end

  it "raises KeyError for what is not a complete type" do
    ["Missing", "ns::Row", "Declared", "void", "variable", "int, x"].each do |name|
      expect { program.sizeof(name) }.to raise_error(KeyError, /has no complete type named #{name} \(.+\)/)
    end
  end

  it "refuses a name that could be more than a name" do
    ["int; int x", "int)", "int\n#include <x>", "int // x", "struct <% int a %>", "char[sizeof \"x\"]",
     "a\0"].each do |name|
      expect { program.sizeof(name) }.to raise_error(ArgumentError, /cannot contain/)
    end
    ["", " ", "a" * 4097].each { |name| expect { program.sizeof(name) }.to raise_error(ArgumentError, /blank/) }
  end

  it "needs the source" do
    expect { CudaGraph.load(file("k.ptx", program.ptx)).sizeof("int") }
      .to raise_error(CudaGraph::UnsupportedError, /k.ptx was loaded without its source/)
  end
end
