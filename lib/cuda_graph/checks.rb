# frozen_string_literal: true

require_relative "../cuda_graph"
require_relative "checks/behaviour"
require_relative "checks/hold_values"
require_relative "checks/isolation"
require_relative "checks/structure"

module CudaGraph # :nodoc:
  # What the RSpec and the Minitest support share. A check has `matches?(actual)` and, after that, a `failure_message`.
  module Checks
    class << self
      # Why a test that needs a GPU must be skipped, or nil.
      def missing_gpu = ("needs a real GPU, and the back end is the simulator" unless CudaGraph.backend == :cuda)

      # Why a test that looks for races must be skipped, or nil.
      def missing_simulator
        "finding races needs the simulator; set CUDA_GRAPH_BACKEND=simulator" unless CudaGraph.backend == :simulator
      end
    end
  end
  private_constant :Checks

  Backend.quiet = true
end
