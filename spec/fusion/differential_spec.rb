# frozen_string_literal: true

require_relative "../differential/harness/topic"

# Each kernel follows the one before it in its file. A GPU runs them all, and the simulator a sample.
# FUSION_TOPICS names the files to run in full, with commas between them.
RSpec.describe "The differential suite's kernels, chained" do
  chosen = ENV.fetch("FUSION_TOPICS", nil)&.split(",")
  sample = %w[control floats memory warps]
  is_whole = chosen || CudaGraph.backend == :cuda
  chosen ||= sample unless is_whole

  before do
    is_too_old = CudaGraph.backend == :cuda && CudaGraph::Device.current.compute_capability_major < 9
    skip "the kernels use instructions of sm_90" if is_too_old
  end

  # Slices of one buffer, which keeps the two kernels in line: for the earlier's output, and the later's own input.
  def between(first, second)
    input = second.input_buffer.to_binary
    size = ([first.output_bytes, input.bytesize].max + 255) & -256
    whole = CudaGraph::Buffer.new(size + input.bytesize)
    [whole.slice(0, size), whole.slice(size, input.bytesize).write(input)]
  end

  # The later kernel reads what the earlier wrote, unless it needs its inputs within a range.
  def chain(program, first, second)
    middle, own = between(first, second)
    last = CudaGraph::Buffer.new(second.output_bytes)
    graph = capture do |stream|
      first.launch(stream, program, first.input_buffer, middle)
      second.launch(stream, program, second.any_input? ? middle : own, last)
    end
    [graph, [middle, last]]
  end

  def outcome(executable, outputs)
    outputs.each { |output| CudaGraph::Stream.default.memset(output) }
    executable.run && outputs.map(&:to_binary)
  end

  # Returns whether they were fused, and whether that changed anything.
  def compare(program, pair)
    graph, outputs = chain(program, *pair)
    fused = graph.instantiate(optimize: true)
    expect(fused.optimized_graph.to_s).not_to include("fused kernel did not load")
    [fused.optimized_graph.fusions.any?, outcome(fused, outputs) != outcome(graph.instantiate, outputs)]
  end

  # A kernel that is not fused with the next may still be with itself.
  def compare_all(program, pairs)
    pairs.each_with_object({}) do |pair, results|
      [pair, [pair.first] * 2].find { |chain| (results[chain.map(&:name)] = compare(program, chain)).first }
    end
  end

  Differential::Topic.all.select { |topic| chosen.nil? || chosen.include?(topic.name) }.each do |topic|
    it "give the same bits fused and plain, in #{topic.name}.cu" do
      cases = topic.cases.select(&:repeatable?)
      pairs = cases.zip(cases.rotate).each_slice(is_whole ? 1 : 4).map(&:first)
      program = topic.compile([])
      results = compare_all(program, pairs)
      fused, differing = [0, 1].map { |column| results.select { |_, result| result[column] }.keys }
      RSpec.configuration.reporter.message(
        "differential fusion: #{topic.name} chains=#{results.size} fused=#{fused.length} mismatches=#{differing.length}"
      )
      expect(differing).to eq([])
      expect(fused).not_to be_empty if sample.include?(topic.name)
    end
  end
end
