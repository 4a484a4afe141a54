# frozen_string_literal: true

require_relative "optimized_graph/fusion"
require_relative "optimized_graph/reason"
require_relative "pictures/dot"
require_relative "pictures/mermaid"
require_relative "pictures/optimized_sketch"

module CudaGraph
  # The order that holds between the nodes of an optimized executable, why each edge is there, and which nodes run as
  # one kernel. It is a record of one moment, and does not follow later changes.
  #
  # Its nodes are those of the source graph, so their own `dependencies` are the captured ones. Wherever a node is
  # expected, its id or label will do.
  class OptimizedGraph
    private_class_method :new

    # @return [String, Symbol, nil] the source graph's
    attr_reader :name

    # @return [Array<Node>] all but the alloc, free and empty nodes that no edge needs
    attr_reader :nodes

    # @return [Array<Reason>] one for each of {#edges}
    attr_reader :reasons

    # @return [Array<Array(Node, Node)>] the captured edges that are gone
    attr_reader :dropped_edges

    # @return [Array<Fusion>] those within bodies and children too
    attr_reader :fusions

    # @return [Integer] the kernels that a GPU is given, those of bodies, children and the gem's own included. A
    #   library's are not counted
    attr_reader :kernel_count

    def initialize(subplans, subplan, name)
      entries, edges, dropped, *fused = subplans[subplan]
      all = entries.map(&:first)
      @name = name
      @reasons = edges.map { |from, to, *rest| Reason.__send__(:new, all[from], all[to], *rest).freeze }.freeze
      @dropped_edges = dropped.map { |ends| all.values_at(*ends).freeze }.freeze
      take_nodes(entries, subplans)
      take_fusions(subplans, *fused)
      build_indices
    end

    # @return [Array<Array(Node, Node)>] pairs of a node and one that now depends on it
    def edges = reasons.map { |reason| [reason.from, reason.to] }

    # @return [Array<Node>] those that depend on nothing
    def root_nodes
      dependent = reasons.to_h { |reason| [reason.to.id, true] }
      nodes.reject { |node| dependent[node.id] }
    end

    # @return [Integer]
    def node_count = nodes.length

    # @return [Integer]
    def root_node_count = root_nodes.length

    # @return [Reason, nil] why there is an edge between two nodes, if there is one
    def reason(from, to) = @reasons_by_ends.dig(find(from).id, find(to).id)

    # @return [Boolean] whether a path of edges leads from one node to the other
    def ordered?(from, to)
      reached = [find(from).id]
      target = find(to).id
      seen = {}
      while (id = reached.shift)
        onward = @reasons_by_ends[id]
        next if onward.nil? || seen[id]
        return true if onward.key?(target)

        seen[id] = true
        reached.concat(onward.keys)
      end
      false
    end

    # @return [Array<OptimizedGraph>] a conditional's bodies or a child's graph, each optimized by itself
    def nested(node) = @nested.fetch(find(node).id).dup

    # @return [String] a Graphviz picture
    def to_dot = Dot.new(OptimizedSketch.new(self)).to_s

    # @return [String] a Mermaid flowchart
    def to_mermaid = Mermaid.new(OptimizedSketch.new(self)).to_s

    # @return [String] a summary, then a line for each fusion and each edge
    def to_s
      inner = nodes.flat_map do |node|
        @nested[node.id].map { |graph| "in node #{node.id} (#{node.type}): #{graph.to_s.gsub("\n", "\n  ")}" }
      end
      [summary, *@own_fusions, *reasons, *inner].join("\n")
    end

    # @return [String]
    def inspect = "#<#{self.class} #{summary}>"

    private

    def take_nodes(entries, subplans)
      @kernel_names = {}
      @nested = {}
      @nodes = entries.filter_map do |node, kernel_name, kept, inner|
        @kernel_names[node.id] = kernel_name
        @nested[node.id] = inner.map { |subplan| self.class.__send__(:new, subplans, subplan, nil) }
        node if kept
      end.freeze
    end

    def take_fusions(subplans, fusions, kernel_count)
      @own_fusions = fusions.map do |places, *rest|
        Fusion.__send__(:new, places.map { |subplan, index| subplans.dig(subplan, 0, index, 0) }, *rest).freeze
      end
      inner = @nested.values.flatten
      @fusions = (@own_fusions + inner.flat_map(&:fusions)).freeze
      @kernel_count = kernel_count + inner.sum(&:kernel_count)
    end

    def build_indices
      @by_id = nodes.group_by(&:id)
      @by_label = nodes.select(&:label).group_by { |node| node.label.to_s }
      @reasons_by_ends = {}
      reasons.each { |reason| (@reasons_by_ends[reason.from.id] ||= {})[reason.to.id] = reason }
    end

    def summary
      counts = { nodes: node_count, roots: root_node_count, edges: reasons.length,
                 programmatic: reasons.count(&:programmatic?), dropped: dropped_edges.length, kernels: kernel_count }
      counts.map { |what, count| "#{what}: #{count}" }.join(", ")
    end

    attr_reader :own_fusions

    def kernel_name(node) = @kernel_names[node.id]

    def nested_in(node) = @nested[node.id]

    def find(key)
      found = case key
              when Node then @by_id.fetch(key.id, []) & [key]
              when Integer then @by_id.fetch(key, [])
              else @by_label.fetch(key.to_s, [])
              end
      return found.first if found.one?

      raise ArgumentError, "#{key.inspect} must name one node of this optimized graph, but names #{found.length}; " \
                           "joins that no edge needs are left out, and the nodes of a body or a child are in #nested"
    end
  end
end
