# frozen_string_literal: true

module CudaGraph
  module Checks
    # A check whose failure says what was found and shows the graph. A subclass has a `description`, and a
    # `mismatch` that returns what is wrong, or nil.
    class GraphCheck
      SHOWN_NODES = 40

      def matches?(actual)
        @actual = actual
        @mismatch = mismatch
        @mismatch.nil?
      end

      def failure_message = "expected #{@actual.inspect} to #{description}, but #{@mismatch}#{listing}"

      def failure_message_when_negated = "expected #{@actual.inspect} not to #{description}#{listing}"

      private

      def graph
        return @actual if @actual.is_a?(Graph)
        return @actual.source_graph if @actual.is_a?(GraphExecutable)

        raise TypeError, "\"#{description}\" needs a CudaGraph::Graph or GraphExecutable, not #{@actual.class}"
      end

      # For every node, nested ones included, the nodes that hold it and then itself.
      def lineages(inside = graph, holders = [])
        inside.nodes.flat_map do |node|
          lineage = [*holders, node]
          [lineage, *[*node.bodies, *node.child].flat_map { |nested| lineages(nested, lineage) }]
        end
      end

      def nodes = lineages.map(&:last)

      def listing
        return "" unless @actual.is_a?(Graph) || (@actual.is_a?(GraphExecutable) && !graph.destroyed?)

        all = lineages
        lines = all.first(SHOWN_NODES).map { |lineage| ("  " * lineage.length) + line(lineage.last) }
        lines << "  and #{all.length - SHOWN_NODES} more" if all.length > SHOWN_NODES
        ["", *lines].join("\n")
      end

      def line(node)
        after = "after #{node.dependencies.map(&:id).join(", ")}" unless node.dependencies.empty?
        words = [node.id, node.type, node.kernel&.name, node.label&.inspect, after]
        "#{words.compact.join(" ")} (#{node.source_location})"
      end
    end
  end
end
