# frozen_string_literal: true

module CudaGraph
  class Profile
    # What was timed as one: a node, or a fused kernel.
    class Step
      NO_SECTION = "[none]"

      # Several if it is fused. A loop comes before the work of its body.
      attr_reader :nodes

      # How many conditionals and children are around it, and the position of the innermost one's step.
      attr_reader :depth, :holder

      # In nanoseconds, over all runs. `own_duration` leaves out the steps nested in it.
      attr_reader :start, :duration, :own_duration

      attr_reader :threads

      # `members` are nodes, each with the name of its kernel.
      def initialize(members, threads, (depth, holder), (start, duration, own_duration))
        @nodes = members.map(&:first)
        @names = members.map { |node, kernel| kernel || "[#{node.type}]" }
        @threads = threads
        @depth = depth
        @holder = holder
        @start = start
        @duration = duration
        @own_duration = own_duration
      end

      def node = nodes.first

      def fused? = nodes.length > 1

      def type = fused? ? :kernel : node.type

      def kernel = fused? ? "fused(#{@names.uniq.join(", ")})" : @names.first

      # A fused kernel's time cannot be divided among the sections that it spans.
      def section
        names = nodes.map(&:section).uniq
        names.length == 1 ? names.first : names.map { |name| name || NO_SECTION }.join(" + ")
      end
    end
    private_constant :Step
  end
end
