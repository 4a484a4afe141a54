# frozen_string_literal: true

require_relative "../checks"

module CudaGraph
  # The assertions that `require "cuda_graph/minitest"` adds to every test. Those for a {Graph} also take a
  # {GraphExecutable}, which stands for its source graph. The graph may come first, as in `assert_includes`, or after
  # what is expected of it, as in `assert_equal`.
  module Assertions
    # Compares a buffer's elements. NaN equals NaN.
    # @param within [Numeric] the largest absolute difference
    def assert_holds_values(values, buffer, message = nil, within: 0)
      assert_cuda_graph(Checks::HoldValues.new(values).within(within), buffer, message)
    end

    # Runs the graph on a copy of the simulator's memory, looking for hazards and for races within a kernel.
    # Host blocks do not run. On a GPU the test is skipped.
    def assert_race_free(graph, message = nil)
      Checks.missing_simulator&.then { |reason| skip reason }
      assert_cuda_graph(Checks::BeRaceFree.new, graph, message)
    end

    # Counts the nodes of the types named, nested ones included.
    # @example
    #   assert_nodes graph, kernel: 2, memcpy: 1..3
    def assert_nodes(graph, counts, message = nil)
      graph, counts = cuda_graph_first(graph, counts)
      assert_cuda_graph(Checks::HaveNodes.new(counts), graph, message)
    end

    # Looks for nodes that launch a kernel, nested ones included.
    # @param kernel [Symbol, String, Kernel]
    # @param times [Integer, nil] without it, any number but 0 will do
    def assert_launches_kernel(graph, kernel, message = nil, times: nil)
      graph, kernel = cuda_graph_first(graph, kernel)
      assert_cuda_graph(Checks::LaunchKernel.new(kernel).times(times), graph, message)
    end

    # Looks for a path of edges from one node to another, each given as a {Node} or by its label.
    def assert_runs_before(graph, earlier, later, message = nil)
      graph, earlier, later = cuda_graph_first(graph, earlier, later)
      assert_cuda_graph(Checks::RunNode.new(earlier).before(later), graph, message)
    end

    # Asks whether `executable.update(graph)` would succeed, and changes nothing.
    # @param executable [GraphExecutable, Graph]
    def assert_updatable(executable, graph, message = nil)
      executable, graph = graph, executable if graph.is_a?(GraphExecutable)
      assert_cuda_graph(Checks::BeUpdatableFrom.new(graph), executable, message)
    end

    # Asks whether a {Program} or {Graph} would run on a card, compiling its source again for that card.
    # @param card [String] such as `"sm_86"`
    def assert_runs_on(program, card, message = nil)
      program, card = cuda_graph_first(program, card)
      assert_cuda_graph(Checks::RunOn.new(card), program, message)
    end

    # Skips the test on the simulator, with a reason.
    def skip_without_gpu = Checks.missing_gpu&.then { |reason| skip reason }

    private

    def assert_cuda_graph(check, actual, preface)
      assert(check.matches?(actual), message(preface, "") { check.failure_message })
    end

    def cuda_graph_first(*arguments)
      case arguments.last
      when Graph, GraphExecutable, Program then arguments.rotate(-1)
      else arguments
      end
    end
  end
end
