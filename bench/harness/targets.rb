# frozen_string_literal: true

require_relative "contenders"
require_relative "rows"
require_relative "target"

module Bench
  # What the gem sets out to reach.
  module Targets
    REPLAYS = %i[replay replay_100 replay_1000 replay_times].freeze
    # The most host time that each row may take, as a multiple of C++'s.
    HOST_COSTS = REPLAYS.to_h { |row| [row, 1.2] }
                        .merge(launch: 1.25, capture: 2, instantiate: 1.6, set_100: 3.5, set_10000: 3.5).freeze
    OPTIMIZED = Contenders::OPTIMIZED
    UNFUSED = Contenders::UNFUSED
    # How many times faster than the same capture, unoptimized.
    SPEED_UPS = Rows::SIZES.keys.to_h { |size| [:"chain_#{size}", 10] }
                           .merge(branches_256: 3, neighbours_256: 5, neighbours_1K: 3.5).freeze

    ALL = [
      *HOST_COSTS.map { |row, limit| Target.at_most(row, limit) },
      *REPLAYS.map { |row| Target.at_most(row, 1.05, rival: "CuPy") },
      # CuPy cannot capture without instantiating. Neither it nor PyTorch can set or recapture.
      *[*REPLAYS, :capture].map { |row| Target.faster_than(row, %w[PyTorch]) },
      *%i[launch instantiate].map { |row| Target.faster_than(row, %w[CuPy PyTorch]) },
      *[*HOST_COSTS.keys, :recapture_one, :recapture_all].map { |row| Target.at_most(row, 1.1, rival: "cuda.core") },
      Target.no_objects(:objects),
      Target.at_most(:gemm_1024, 1.05),
      Target.at_most(:round_trip, 1.1),
      Target.no_growth(:set_10000, from: :set_100, noise: 1.1),
      *SPEED_UPS.map { |row, factor| Target.times_faster(row, factor, subject: OPTIMIZED, rival: "cuda_graph") },
      *Rows::STEPS.map { |row| Target.at_most(row.name, 1.2, subject: OPTIMIZED, rival: "torch.compile") },
      *Rows::OPTIMIZED.map { |row| Target.no_slower(row.name, ["cuda_graph", UNFUSED], subject: OPTIMIZED) }
    ].freeze
  end
end
