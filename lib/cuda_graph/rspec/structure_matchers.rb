# frozen_string_literal: true

require_relative "graph_matcher"
require_relative "node_order"

module CudaGraph
  module Matchers # :nodoc:
    # See {Matchers#have_nodes}.
    class HaveNodes < GraphMatcher
      TYPES = (Native.work_types + %i[kernel host foreign child if while switch alloc free empty]).sort.freeze

      # A mistyped type would otherwise count 0 for ever.
      def initialize(counts)
        super()
        unknown = counts.keys - TYPES
        usage = "have_nodes takes counts of #{TYPES.join(", ")}"
        raise ArgumentError, usage if counts.empty?
        raise ArgumentError, "#{usage}, but not of #{unknown.join(", ")}" if unknown.any?

        @counts = counts
      end

      def description = "have nodes #{list(@counts)}"

      private

      def mismatch
        tally = nodes.map(&:type).tally
        found = @counts.to_h { |type, _| [type, tally.fetch(type, 0)] }
        "it has #{list(found)}" unless values_match?(@counts, found)
      end

      def list(counts) = counts.map { |type, count| "#{type}: #{description_of(count)}" }.join(", ")
    end

    # See {Matchers#launch_kernel}.
    class LaunchKernel < GraphMatcher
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

    # See {Matchers#run_node}.
    class RunNode < GraphMatcher
      def initialize(node)
        super()
        @node = node
        @later = nil
      end

      # Asks for a path of edges to `node`.
      def before(node)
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
    private_constant :HaveNodes, :LaunchKernel, :RunNode
  end
end
