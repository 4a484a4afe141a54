# frozen_string_literal: true

require "spec_helper"

# The driver keeps a node's launch attributes when its kernel is replaced in place.
RSpec.describe "Replacing work whose launch attributes differ" do
  context "with kernels of other cluster sizes" do
    let(:program) do
      CudaGraph.compile(<<~CUDA)
        __device__ int size() { int n; asm volatile("mov.u32 %0, %%cluster_nctarank;" : "=r"(n)); return n; }
        __global__ void of1(int* out) { *out = size(); }
        __global__ void __cluster_dims__(2, 1, 1) of2(int* out) { *out = size(); }
        __global__ void __cluster_dims__(4, 1, 1) of4(int* out) { *out = size(); }
      CUDA
    end
    let(:out) { ints(0) }
    let(:sizes) { [2, 4, 1, 4, 2, 1] }

    before { skip "needs a card with clusters" if CudaGraph::Device.current.compute_capability_major < 9 }

    def work(size)
      lambda do |stream|
        stream.launch(program[:of1], out, grid: 4, block: 1)
        stream.launch(program["of#{size}"], out, grid: 4, block: 1, label: :last)
      end
    end

    def foreign_work(size)
      function = nil
      # Only there is a context sure to be current.
      CudaGraph::Stream.default.foreign do
        theirs = @module ||= Libraries::Driver.create("cuModuleLoadData", program.ptx)
        function = Libraries::Driver.create("cuModuleGetFunction", theirs, program.ptx[/_Z\w*of#{size}\w*/])
      end
      ->(stream) { stream.foreign(out) { |handle| Libraries::Driver.launch(handle, function, 4, out) } }
    end

    [false, true].each do |optimize|
      {
        update_node: ->(executable, size) { executable.update_node(:last, kernel: program["of#{size}"]) },
        update: ->(executable, size) { executable.update!(capture(&work(size))) },
        recapture: ->(executable, size) { executable.recapture(&work(size)) }
      }.each do |name, change|
        it "runs each with its own size after #{name}, with optimize: #{optimize}" do
          executable = capture(&work(1)).instantiate(optimize:)
          expect(sizes.map { |size| instance_exec(executable, size, &change) && executable.run && out[0] }).to eq(sizes)
        end
      end
    end

    it "runs another library's with its own size", :gpu do
      executable = capture(&foreign_work(1)).instantiate
      seen = sizes.map { |size| executable.update!(capture(&foreign_work(size))) && executable.run && out[0] }
      expect(seen).to eq(sizes)
    end
  end

  # cuBLAS picks its kernels, and their clusters, by size and alignment.
  context "with a gemm of another size" do
    let(:top) { CudaGraph.backend == :cuda ? 1024 : 16 }
    let(:shapes) { [[top, top, top], [1, 1, top], [top / 4] * 3, [7, 9, 11], [top, 1, top], [top / 2, top, 16]] }

    %i[float16 bfloat16 float32].product(%i[update_node recapture]).each do |dtype, change|
      it "writes the whole #{dtype} product after #{change}" do
        a, b, c = Array.new(3) { CudaGraph::Buffer.new(top * top, dtype:) }
        [a, b].each { |matrix| CudaGraph::Stream.default.memset(matrix, 1) }
        executable = capture { |s| s.gemm(a, b, c, m: 8, n: 8, k: 8, label: :gemm) }.instantiate
        products = shapes.map do |m, n, k|
          CudaGraph::Stream.default.memset(c, -1)
          executable.update_node(:gemm, m:, n:, k:) if change == :update_node
          executable.recapture { |s| s.gemm(a, b, c, m:, n:, k:) } if change == :recapture
          executable.run && c[0...m * n].uniq
        end
        expect(products).to eq(shapes.map { |_, _, k| [k] })
      end
    end
  end
end
