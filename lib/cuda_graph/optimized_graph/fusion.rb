# frozen_string_literal: true

module CudaGraph
  class OptimizedGraph
    # Nodes that run as one kernel.
    class Fusion
      private_class_method :new

      # @return [Array<Node>] in the order in which they run. A loop comes first, and then the work of its body
      attr_reader :nodes

      # @return [Symbol] the threads that its barriers hold together: `:thread` if it has none, `:block`, `:cluster`
      #   or `:grid`
      attr_reader :scope

      def initialize(nodes, scope, loop)
        @nodes = nodes.freeze
        @scope = scope
        @loop = loop
      end

      # @return [Boolean] whether it is a while node with its body
      def loop? = @loop

      # @return [String]
      def to_s
        what = loop? ? "the loop of node #{nodes.first.id}" : "nodes #{nodes.map(&:id).join(", ")}"
        "one kernel of #{scope} scope: #{what}"
      end

      # @return [String]
      def inspect = "#<#{self.class} #{self}>"
    end
  end
end
