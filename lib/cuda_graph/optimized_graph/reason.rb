# frozen_string_literal: true

module CudaGraph
  class OptimizedGraph
    # Why an edge is there.
    class Reason
      private_class_method :new

      # @return [Node]
      attr_reader :from, :to

      # @return [Symbol] `:memory`, `:scratch`, `:may_alias`, `:collective`, `:opaque`, `:fixed`, `:large`, `:no_gain`,
      #   `:shared_branch`, `:join` or `:window`
      attr_reader :kind

      # @return [String] the reason in words
      attr_reader :message

      # @return [String, nil] why it is not programmatic
      attr_reader :objection

      # @return [String, nil] why its two nodes are not fused
      attr_reader :fusion_objection

      def initialize(from, to, kind, message, programmatic, objection, fusion_objection) # rubocop:disable Metrics/ParameterLists
        @from = from
        @to = to
        @kind = kind
        @message = message
        @programmatic = programmatic
        @objection = objection
        @fusion_objection = fusion_objection
      end

      # @return [Boolean] whether the later kernel starts early, and waits by itself
      def programmatic? = @programmatic

      # @return [Boolean] whether its two nodes run in one kernel
      def fused? = fusion_objection.nil?

      # @return [String] the edge, and why it stays
      def to_s
        text = "#{from.id} #{programmatic? ? "=>" : "->"} #{to.id}: #{message}"
        return "#{text}; fused" if fused?

        [text, "not fused: #{fusion_objection}", *("not programmatic: #{objection}" if objection)].join("; ")
      end

      # @return [String]
      def inspect = "#<#{self.class} #{self}>"
    end
  end
end
