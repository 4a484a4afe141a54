# frozen_string_literal: true

require_relative "graph_matcher"

module CudaGraph
  module Matchers # :nodoc:
    # See {Matchers#be_race_free}. A fault other than a race is raised, since it settles nothing either way.
    class BeRaceFree < GraphMatcher
      def description = "be race free"

      private

      def mismatch = Native.graph_check_races(graph, DeviceChoice.index(nil))
    end

    # See {Matchers#be_updatable_from}.
    class BeUpdatableFrom < GraphMatcher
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

    # See {Matchers#run_on}.
    class RunOn < GraphMatcher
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
    private_constant :BeRaceFree, :BeUpdatableFrom, :RunOn
  end
end
