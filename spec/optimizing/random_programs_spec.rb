# frozen_string_literal: true

require_relative "random_kernel_program"
require_relative "random_program"

# The simulator runs both in the captured order, so what finds a missing edge there is its check for hazards.
RSpec.describe "Random programs with aliasing, changed at random" do
  include OptimizingHelpers

  # Returns what the optimizer made of each program after each change.
  def compare(length)
    seeds, width = CudaGraph.backend == :cuda ? [100, 8192] : [40, 4]
    Array.new(seeds) do |seed|
      plain, fast = [false, true].map { |optimize| RandomProgram.new(seed, width, optimize:, length:) }
      Array.new(8) do
        [plain, fast].each { |program| program.executable.launch(times: 2) && program.change }
        expect([seed, fast.buffers.map(&:to_binary)]).to eq([seed, plain.buffers.map(&:to_binary)])
        fast.executable.optimized_graph
      end
    end.flatten
  end

  it "give the same results optimized and plain, without a hazard" do
    seen = compare(2..50)
    expect(seen.count { |graph| graph.root_node_count > 2 }).to be > seen.length / 10
    expect(seen.flat_map(&:reasons).map(&:kind)).to include(:memory, :may_alias, :opaque, :fixed, :scratch)
  end

  it "do so too when they are so short that many need no edge at all" do
    skip "it needs compute capability 9.0" unless programmatic_card?
    seen = compare(1..3)
    expect(seen.count { |graph| graph.edges.empty? }).to be_between(seen.length / 10, seen.length * 9 / 10)
  end

  it "give the same results when they are profiled as optimized" do
    12.times do |seed|
      plain, fast = [false, true].map { |optimize| RandomProgram.new(seed, 4, optimize:, length: 1..30) }
      3.times do
        plain.executable.run(times: 2)
        fast.executable.profile(runs: 2, optimized: true)
        expect([seed, fast.buffers.map(&:to_binary)]).to eq([seed, plain.buffers.map(&:to_binary)])
        [plain, fast].each(&:change)
      end
    end
  end

  it "keep every needed order when the kernels are random too, and see through the plain ones" do
    files, seeds, width = CudaGraph.backend == :cuda ? [4, 300, 8192] : [1, 300, 4]
    graphs = Array.new(files) { |file| RandomKernels.new(file, 64) }.product([*0...seeds]).map do |kernels, seed|
      plain, fast = [false, true].map do |optimize|
        RandomKernelProgram.new(seed, width, kernels, optimize:, fuse: false)
      end
      expect([seed, fast.lost_orders, fast.needlessly_opaque]).to eq([seed, [], []])
      results = [fast, plain].map { |it| it.executable.run(times: 2) && it.buffers.map(&:to_binary) }
      expect([seed, results.first]).to eq([seed, results.last])
      fast.executable.optimized_graph
    end
    expect(graphs.count { |graph| graph.dropped_edges.any? }).to be > graphs.length / 10
  end
end
