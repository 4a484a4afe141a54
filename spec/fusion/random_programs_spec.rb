# frozen_string_literal: true

require_relative "random/program"

# FUSION_SEED is the first seed, and FUSION_PROGRAMS how many to try.
RSpec.describe "Random kernels in random graphs, changed at random" do
  first = Integer(ENV.fetch("FUSION_SEED", 0))
  count = Integer(ENV.fetch("FUSION_PROGRAMS", 40))

  # Returns the kinds of fusion that it began with.
  def compare(seed, mismatches)
    program = RandomFusion::Program.new(seed)
    kinds = kinds_of(program.fused.optimized_graph)
    changes = [1, 1, 1, 2].sample(random: program.random)
    (0..changes).each do |round|
      program.change if round.positive?
      differences = program.differences
      break mismatches << "seed #{seed}, after #{round} changes, in #{differences}: #{program}" if differences.any?
    end
    mismatches.concat(failures_in(program.fused.optimized_graph).map { |failure| "seed #{seed}: #{failure}" })
    program.destroy! && kinds
  rescue CudaGraph::Error => e
    mismatches << "seed #{seed}: #{e.class}: #{e.message}\n#{program}"
    []
  end

  def kinds_of(graph) = graph.fusions.map { |fusion| "#{fusion.scope}#{"_loop" if fusion.loop?}" }.uniq

  def failures_in(graph) = graph.to_s.scan(/fused kernel did not load.*/)

  it "give the same bits fused and plain, and most are fused" do
    mismatches = []
    kinds = (first...(first + count)).map { |seed| compare(seed, mismatches) }
    figures = { programs: count, fused: kinds.count(&:any?), **kinds.flatten.sort.tally, mismatches: mismatches.length }
    RSpec.configuration.reporter.message("random fusion: #{figures.map { |pair| pair.join("=") }.join(" ")}")
    expect(mismatches).to be_empty, mismatches.first(5).join("\n\n")
    expect(figures[:fused]).to be > count / 2
  end
end
