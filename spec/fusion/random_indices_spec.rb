# frozen_string_literal: true

require_relative "random/indices"

# The simulator checks the proofs: a barrier that is wrongly left out is a race in the fused kernel.
# FUSION_SEED is the first seed, and FUSION_PROGRAMS how many to try.
RSpec.describe "Kernels with random indices", :simulator do
  first = Integer(ENV.fetch("FUSION_SEED", 0))
  count = Integer(ENV.fetch("FUSION_PROGRAMS", 30))

  let(:reach) { RandomFusion::Indices::REACH }

  def outcome(executable, buffers)
    buffers.each { |buffer| CudaGraph::Stream.default.memset(buffer) }
    executable.run && buffers.map(&:to_binary)
  end

  # Returns the scopes of the fusions, or nil if an index is out of reach.
  def compare(kernels, shape, scalars, source)
    buffers = [2 * reach, 1024].map { |length| CudaGraph::Buffer.new(length, dtype: :uint32) }
    graph = capture { |stream| kernels.each { |kernel| stream.launch(kernel, *buffers, *scalars, **shape) } }
    plain = outcome(graph.instantiate, buffers)
    fused = graph.instantiate(optimize: true)
    expect { expect(outcome(fused, buffers) == plain).to be(true) }.not_to raise_error, "#{shape} #{scalars}\n#{source}"
    fused.optimized_graph.fusions.map(&:scope)
  rescue CudaGraph::KernelFault
    nil
  end

  it "give the same counts fused and plain, and some need no barrier" do
    randoms = (first...(first + count)).to_h { |seed| [seed, Random.new(seed)] }
    indices = randoms.transform_values { |random| RandomFusion::Indices.new(random) }
    sources = indices.to_h { |seed, index| [seed, index.source(seed)] }
    program = CudaGraph.compile(sources.values.join)
    scopes = randoms.map do |seed, random|
      kernels = ["count_#{seed}", "read_#{seed}"].rotate(random.rand(2)).map { |name| program[name] }
      compare(kernels, indices[seed].shape, [random.rand(8..40), random.rand(1..5)], sources[seed])
    end
    expect(scopes.count([:thread])).to be > count / 20
    expect(scopes.count(nil)).to be < count / 4
  end
end
