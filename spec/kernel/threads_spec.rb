# frozen_string_literal: true

RSpec.describe "threads: in several dimensions" do
  before(:context) do
    @program = CudaGraph.compile(<<~CUDA)
      __global__ void number(int* out, int width, int height, int depth) {
        int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
        int z = blockIdx.z * blockDim.z + threadIdx.z, own = (z * height + y) * width + x;
        if (x < width && y < height && z < depth) out[own] += own + 1;
      }
      __global__ void __launch_bounds__(64) small() {}
    CUDA
  end

  let(:number) { @program[:number] }

  def node_for(**options) = CudaGraph::Graph.new.add_kernel(number, nil, 0, 0, 0, **options)

  [[[70], nil], [[70, 19], nil], [[3, 300], nil], [[33, 9, 5], nil], [[2, 2, 70], nil], [[70, 19], [16, 16]],
   [[70, 19], 64], [[9, 9, 9], [4, 4, 4]]].each do |threads, block|
    it "covers #{threads} once with #{block ? "blocks of #{block}" : "the default block"}" do
      count = threads.reduce(:*)
      out = CudaGraph::Buffer.new(count, dtype: :int32)
      number.launch(out, *(threads + [1, 1]).first(3), threads:, block:).synchronize
      expect(out.to_a).to eq((1..count).to_a)
    end
  end

  {
    1000 => [[4, 1, 1], [256, 1, 1]], [1920, 1080] => [[60, 135, 1], [32, 8, 1]], [1000, 2] => [[8, 1, 1], [128, 2, 1]],
    [4, 1000] => [[1, 16, 1], [4, 64, 1]], [64, 2, 64] => [[2, 1, 16], [32, 2, 4]],
    [1, 1, 500] => [[1, 1, 8], [1, 1, 64]]
  }.each do |threads, (grid, block)|
    it "chooses blocks of #{block} for #{threads}" do
      expect(node_for(threads:)).to have_attributes(threads:, grid:, block:)
    end
  end

  it "keeps the default block within the kernel's bounds" do
    expect(CudaGraph::Graph.new.add_kernel(@program[:small], threads: [100, 100]).block).to eq([32, 2, 1])
  end

  it "keeps its block when a grid replaces it" do
    expect(node_for(threads: [100, 100]).update(grid: [2, 2])).to have_attributes(threads: nil, block: [32, 8, 1])
  end

  it "takes params for its components, and launches nothing while one is 0" do
    out = CudaGraph::Buffer.new(400, dtype: :int32)
    width = CudaGraph.param(:width, 40)
    height = CudaGraph.param(:height, 0)
    executable = capture { |stream| stream.launch(number, out, width, 10, 1, threads: [width, height]) }.instantiate
    expect { executable.run }.not_to change(out, :to_a)
    executable.set(height: 10).run
    expect(out.to_a).to eq((1..400).to_a)
  end

  {
    { threads: [1] * 4 } => /up to three dimensions/, { threads: [] } => /at least one dimension/,
    { threads: [4, -1] } => /threads: must be within 0/, { threads: [32, 600_000] } => /75000 blocks of 8, .* 65535/,
    { threads: [8, 8], block: [2, 2, 2] } => /covers two dimensions, but the block is \[2, 2, 2\]/
  }.each do |options, message|
    it "refuses #{options}" do
      expect { node_for(**options) }.to raise_error(ArgumentError, message)
    end
  end
end
