# frozen_string_literal: true

require_relative "../checks"

module CudaGraph
  # The matchers that `require "cuda_graph/rspec"` adds to every example. Those for a {Graph} also take a
  # {GraphExecutable}, which stands for its source graph.
  module Matchers
    # Counts the nodes of the types named, nested ones included.
    # @example
    #   expect(graph).to have_nodes(kernel: 2, memcpy: 1)
    def have_nodes(counts) = Checks::HaveNodes.new(counts) # rubocop:disable Naming/PredicateName

    # Looks for nodes that launch a kernel, nested ones included.
    # @param kernel [Symbol, String, Kernel]
    # @example
    #   expect(graph).to launch_kernel(:saxpy).times(2)
    def launch_kernel(kernel) = Checks::LaunchKernel.new(kernel)

    # Looks for a node, or for a path from it to another.
    # @param node [Node, Symbol, String]
    # @example
    #   expect(graph).to run_node(:load).before(:sum)
    def run_node(node) = Checks::RunNode.new(node)

    # Runs the graph on a copy of the simulator's memory, looking for hazards and for races within a kernel.
    # Host blocks do not run. On a GPU the example is skipped.
    def be_race_free
      Checks.missing_simulator&.then { |reason| skip reason }
      Checks::BeRaceFree.new
    end

    # Asks whether {GraphExecutable#update} would accept `graph`, and changes nothing.
    def be_updatable_from(graph) = Checks::BeUpdatableFrom.new(graph)

    # Compares a buffer's elements. NaN equals NaN.
    # @example
    #   expect(buffer).to hold_values([0.1, 0.2]).within(1e-5)
    def hold_values(values) = Checks::HoldValues.new(values)

    # Asks whether a {Program} or {Graph} would run on a card, compiling its source again for that card.
    # @param card [String] such as `"sm_86"`
    def run_on(card) = Checks::RunOn.new(card)
  end
end
