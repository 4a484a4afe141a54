# frozen_string_literal: true

require_relative "sample"
require_relative "saving_helpers"

RSpec.describe "A saved graph in another process", :subprocess do
  include SavingHelpers

  let(:arch) { "sm_#{CudaGraph::Device.current.compute_capability.delete(".")}" }
  let(:hidden) do
    system("cc", "-shared", "-fPIC", "-o", "#{folder}/no_nvrtc.so", "#{__dir__}/no_nvrtc.c", "-ldl", exception: true)
    { "LD_PRELOAD" => "#{folder}/no_nvrtc.so" }
  end

  # No folder of this machine gets into the file.
  def save_on_simulator(source)
    value_from(%(Dir.chdir("/"); #{source}; nil), env: { "CUDA_GRAPH_BACKEND" => "simulator" })
  end

  def sample = %(eval(File.read("#{__dir__}/sample.rb"), TOPLEVEL_BINDING, "sample.rb"))

  # With COPY_SAVED_GRAPH set to a path, it leaves a fixture there.
  it "is saved on the simulator, and gives the right values where there is no NVRTC" do
    save_on_simulator(%(#{sample}; SavedSample.save("#{path}", archs: %w[sm_75 #{arch}])))
    FileUtils.cp(path, ENV.fetch("COPY_SAVED_GRAPH")) if ENV.key?("COPY_SAVED_GRAPH")
    refusal, *results = value_from(<<~RUBY, env: hidden)
      #{sample}
      [refusal { CudaGraph.compile("") }.class.name,
       *[false, true].map { |optimize| SavedSample.run(Graph.load("#{path}"), optimize:) }]
    RUBY
    expect([refusal, results]).to eq(["CudaGraph::LibraryNotFoundError", [SavedSample::EXPECTED] * 2])
  end

  context "with optimize: true" do
    before do
      save_on_simulator(<<~RUBY)
        program = CudaGraph.compile(<<~CUDA)
          __global__ void count(int* n) { n[threadIdx.x] += 1; }
          __global__ void curve(float* x) { float v = x[threadIdx.x]; x[threadIdx.x] = v * v - v * 0.3f + __expf(v) + 0.1f; }
        CUDA
        buffers = { n: ints(0, 1), x: Buffer.from([-0.1, -0.7], dtype: :float32) }
        Graph.capture do |stream|
          2.times { stream.launch(program[:count], buffers[:n], threads: 2) }
          2.times { stream.launch(program[:curve], buffers[:x], threads: 2) }
        end.save("#{path}", buffers:, archs: %w[#{arch}])
      RUBY
    end

    # Why the pair of each kernel is not fused, and whether the bits are those of a plain executable.
    def optimizing(env)
      value_from(<<~RUBY, env:)
        graphs = Array.new(2) { Graph.load("#{path}") }
        _, optimized = graphs.zip([false, true]).map { |graph, optimize| graph.instantiate(optimize:).tap(&:launch) }
        plain, fast = graphs.map { |graph| graph.buffers.values.map(&:to_binary) }
        [*[[0, 1], [2, 3]].map { |ids| optimized.optimized_graph.reason(*ids).fusion_objection }, plain == fast]
      RUBY
    end

    it "is fused as if it had its source, where NVRTC is" do
      expect(optimizing({})).to eq([nil, nil, true])
    end

    it "is fused without NVRTC as far as its roundings can be kept, and says what was left out" do
      left_out = match(/multiply-adds.*saved as a cubin.*install that release of NVRTC/)
      # A driver of NVRTC's release makes the same machine code.
      expect(optimizing(hidden)).to match([nil, CudaGraph.backend == :cuda ? left_out.or(be_nil) : left_out, true])
    end
  end
end
