# frozen_string_literal: true

require_relative "compiling"

module CudaGraph
  module CLI
    # Judges each file for each card.
    class Check < Compiling
      # It goes on after a failure, to report them all.
      def run = @files.product(@architectures).map { |file, architecture| check(file, architecture) }.all?

      private

      def check(file, architecture)
        report(*judge(input(file, architecture), architecture))
      rescue Error, ArgumentError, SystemCallError => e
        warn "FAILED for #{architecture}: #{e.message}"
        false
      end
    end
  end
end
