# frozen_string_literal: true

require_relative "optimizing_helpers"
require_relative "random_kernels"

# Random launches of random kernels, which knows what each launch really touches. Two made with one seed do just the
# same, each on buffers of its own.
class RandomKernelProgram
  include Helpers
  include OptimizingHelpers

  # `out` and `source` are indices of buffers.
  Launch = Struct.new(:label, :recipe, :out, :source, :salt) do
    def conflicts_with?(other)
      recipe.signal? || other.recipe.signal? || [other.out, other.source].include?(out) || other.out == source
    end
  end

  attr_reader :buffers, :launches, :executable

  def initialize(seed, width, kernels, **options)
    random = Random.new(seed)
    @buffers = Array.new(random.rand(4..12)) { cells(width) }
    @launches = Array.new(random.rand(2..(seed.even? ? 3 : 28))) do |index|
      ends = Array.new(2) { random.rand(@buffers.length) }
      Launch.new("n#{index}", kernels.recipes.sample(random:), *ends, random.rand(4))
    end
    @arguments = @launches.map { |launch| arguments(launch) }
    @executable = record(kernels.program, width).instantiate(**options)
  end

  # The pairs of launches that must keep their order and have lost it.
  def lost_orders
    graph = executable.optimized_graph
    needed = launches.combination(2).select { |first, second| first.conflicts_with?(second) }
    needed.reject { |pair| graph.ordered?(*pair.map(&:label)) }.map { |pair| pair.map { |it| it.recipe.source } }
  end

  # The edges that stay for a kernel that the optimizer should have seen through.
  def needlessly_opaque
    traceable = launches.select { |launch| launch.recipe.traceable? }.map(&:label)
    executable.optimized_graph.reasons.select do |reason|
      reason.kind == :opaque && ([reason.from.label, reason.to.label] - traceable).empty?
    end
  end

  private

  def arguments(launch)
    operands = launch.recipe.routes.zip(@buffers.values_at(launch.out, launch.source))
    operands.flat_map { |route, buffer| route.arguments.call(buffer, cells) } << launch.salt
  end

  def record(program, threads)
    capture do |stream|
      @launches.zip(@arguments) do |launch, arguments|
        stream.launch(program[launch.recipe.name], *arguments, threads:, label: launch.label)
      end
    end
  end
end
