# frozen_string_literal: true

module CudaGraph
  module Checks
    # Whether paths of edges put all of some nodes before all of some others, without a search for each pair.
    #
    # A node is given by its lineage: the nodes that hold it, and then itself. Nested nodes are ordered as their
    # holders are, in the innermost graph that has both.
    class NodeOrder
      # How many earlier nodes one pass over the graph follows, each as a bit.
      BATCH = 4096

      def initialize(graph)
        @graph = graph
        # By id, in topological order.
        @dependencies = graph.topological_order.to_h { |node| [node.id, node.dependencies.map(&:id)] }
      end

      def before?(earlier, later)
        return false unless [*earlier, *later].all? { |node, *| holds?(@graph, node) }

        firsts, seconds = [earlier, later].map { |lineages| lineages.group_by { |node, *| node.id } }
        all_reach?(firsts.keys, seconds.keys) &&
          (firsts.keys & seconds.keys).all? { |id| before_inside?(@graph[id], firsts[id], seconds[id]) }
      end

      private

      def holds?(graph, node) = !node.nil? && graph[node.id] == node

      def before_inside?(holder, *sides)
        earlier, later = sides.map { |lineages| lineages.map { |lineage| lineage.drop(1) } }
        inside = [*holder.bodies, *holder.child].find { |graph| holds?(graph, earlier.dig(0, 0)) }
        !inside.nil? && NodeOrder.new(inside).before?(earlier, later)
      end

      # A node reaches itself.
      def all_reach?(sources, targets)
        latest(sources).each_slice(BATCH).all? do |batch|
          reached_from = batch.each_with_index.to_h { |id, bit| [id, 1 << bit] }
          @dependencies.each do |id, earlier|
            reached_from[id] = earlier.reduce(reached_from.fetch(id, 0)) { |bits, other| bits | reached_from[other] }
          end
          all = (1 << batch.length) - 1
          targets.all? { |id| reached_from[id] == all }
        end
      end

      # Those of `ids` that lead to none of the others. What comes after these comes after all.
      def latest(ids)
        leads_to_one = ids.to_h { |id| [id, false] }
        @dependencies.reverse_each do |id, earlier|
          earlier.each { |other| leads_to_one[other] = true } if leads_to_one.key?(id)
        end
        ids.reject { |id| leads_to_one[id] }
      end
    end
  end
end
