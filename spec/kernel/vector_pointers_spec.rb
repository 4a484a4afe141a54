# frozen_string_literal: true

RSpec.describe "A pointer to a vector or a complex number" do
  let(:program) do
    CudaGraph.compile(<<~CUDA)
      template <class T> struct complex { T re, im; };
      struct Rows { const complex<double>* roots; };
      __global__ void swap(float2* x) { *x = make_float2(x->y, x->x); }
      __global__ void rows(Rows) {}
    CUDA
  end

  it "takes a buffer of its element, or of uint8, without a word" do
    buffers = [floats(1, 2), CudaGraph::Buffer.new(8)]
    expect { buffers.each { |x| program[:swap].launch(x, threads: 1) } }.not_to output.to_stderr
    expect(buffers.first.to_a).to eq([2, 1])
  end

  it "warns once of another, and runs" do
    x = ints(1, 2)
    warning = "cuda_graph: swap: argument 1 (float2*) points to float32, but is given a buffer of 2 int32\n"
    expect { 3.times { program[:swap].launch(x, threads: 1) } }.to output(warning).to_stderr
    expect(x.to_a).to eq([2, 1])
  end

  it "warns in a field, and in an update" do
    graph = capture { |s| s.launch(program[:swap], floats(1, 2), threads: 1, label: :only) }
    expect { graph.instantiate.update_node(:only, args: [ints(1, 2)]) }.to output(/swap: argument 1/).to_stderr
    expect { graph[:only].update(kernel: program[:rows], args: [{ roots: floats(1) }]) }
      .to output(/field roots \(complex<double>\*\) points to float64/).to_stderr
  end
end
