# frozen_string_literal: true

require_relative "graph_check"

module CudaGraph
  module Checks
    # A run finds no race. A fault other than a race is raised, since it settles nothing either way.
    class BeRaceFree < GraphCheck
      def description = "be race free"

      private

      def mismatch = Native.graph_check_races(graph, DeviceChoice.index(nil))
    end

    # An update would be accepted.
    class BeUpdatableFrom < GraphCheck
      def initialize(source)
        super()
        @source = source
      end

      def description = "be updatable from #{@source.inspect}"

      private

      def mismatch
        return Native.executable_mismatch(@actual, @source) if @actual.is_a?(GraphExecutable)

        Native.graph_mismatch(graph, @source)
      end
    end

    # A program or a graph would run on a card.
    class RunOn < GraphCheck
      def initialize(card)
        super()
        @card = card
      end

      def description = "run on #{@card}"

      private

      def mismatch
        @actual.is_a?(Program) ? Native.program_check_for(@actual, @card) : Native.graph_check_for(graph, @card)
      rescue ArchitectureError, CompileError, UnsupportedError => e
        e.message
      end
    end
  end
end
