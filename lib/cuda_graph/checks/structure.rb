# frozen_string_literal: true

require_relative "graph_check"
require_relative "node_order"

module CudaGraph
  module Checks
    # A graph has so many nodes of some types. A count may be a pattern, such as a Range or a matcher.
    class HaveNodes < GraphCheck
      TYPES = (Native.work_types + %i[kernel host foreign child if while switch alloc free empty]).sort.freeze

      # A mistyped type would otherwise count 0 for ever.
      def initialize(counts)
        super()
        usage = "there can be counts of #{TYPES.join(", ")}"
        raise TypeError, "the counts must be a Hash, such as kernel: 2, not #{counts.class}" unless counts.is_a?(Hash)

        unknown = counts.keys - TYPES
        raise ArgumentError, "no count was given; #{usage}" if counts.empty?
        raise ArgumentError, "#{usage}, but not of #{unknown.join(", ")}" if unknown.any?

        @counts = counts
      end

      def description = "have nodes #{list(@counts)}"

      private

      def mismatch
        tally = nodes.map(&:type).tally
        found = @counts.to_h { |type, _| [type, tally.fetch(type, 0)] }
        "it has #{list(found)}" unless @counts.all? { |type, count| [found[type]].any?(count) }
      end

      def list(counts)
        counts.map { |type, n| "#{type}: #{n.respond_to?(:description) ? n.description : n.inspect}" }.join(", ")
      end
    end

    # Some nodes launch a kernel.
    class LaunchKernel < GraphCheck
      def initialize(kernel)
        super()
        @kernel = kernel
        @times = nil
      end

      # Without this, any number but 0 will do.
      def times(count)
        @times = count
        self
      end

      def description = "launch #{name}#{" in #{@times} node#{"s" unless @times == 1}" if @times}"

      private

      def name = @kernel.is_a?(Kernel) ? @kernel.name : @kernel.to_s

      def mismatch
        found = nodes.filter_map(&:kernel).count { |used| @kernel.is_a?(Kernel) ? used == @kernel : used.name == name }
        return if @times ? found == @times : found.positive?

        found.zero? ? "no node does" : "it does in #{found}"
      end
    end

    # A graph has a node, or a path from it to another.
    class RunNode < GraphCheck
      def initialize(node)
        super()
        @node = node
        @later = nil
      end

      # Asks for a path of edges to `node`.
      def before(node)
        raise TypeError, "the later node must be a CudaGraph::Node or a label, not nil" if node.nil?

        @later = node
        self
      end

      def description = "run #{@node.inspect}#{" before #{@later.inspect}" if @later}"

      # A mistyped label must not make `not_to ... before` pass.
      def does_not_match?(actual) = !matches?(actual) && !(@later && absent)

      def failure_message_when_negated = @mismatch ? super.sub(/$/) { ", but #{@mismatch}" } : super

      private

      def mismatch
        return absent if absent
        return unless @later

        order = NodeOrder.new(graph)
        ours = find(@node)
        theirs = find(@later)
        return if order.before?(ours, theirs)

        order.before?(theirs, ours) ? "it runs after" : "no path of edges orders them"
      end

      def absent
        missing = [@node, @later].compact.find { |node| find(node).empty? }
        "it has no #{missing.inspect}" if missing
      end

      def find(wanted)
        lineages.select { |*, node| wanted.is_a?(Node) ? node == wanted : node.label&.to_s == wanted.to_s }
      end
    end
  end
end
