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
    SPEED_UPS = { chain_256: 1.25, branches_256: 3 }.freeze

    ALL = [
      *HOST_COSTS.map { |row, limit| Target.at_most(row, limit) },
      *REPLAYS.map { |row| Target.at_most(row, 1.05, rival: "CuPy") },
      # CuPy cannot capture without instantiating. Neither it nor PyTorch can set or recapture.
      *[*REPLAYS, :capture].map { |row| Target.faster_than(row, %w[PyTorch]) },
      *%i[launch instantiate].map { |row| Target.faster_than(row, %w[CuPy PyTorch]) },
      *[*HOST_COSTS.keys, :recapture_one, :recapture_all].map { |row| Target.at_most(row, 1.1, rival: "cuda.core") },
      Target.no_objects(:objects),
      Target.at_most(:gemm, 1.05),
      Target.at_most(:round_trip, 1.1),
      Target.no_growth(:set_10000, from: :set_100, noise: 1.1),
      *Rows::CHAINS.map(&:name).map do |row|
        subject = Contenders::OPTIMIZED
        SPEED_UPS.key?(row) ? Target.times_faster(row, SPEED_UPS[row], subject:) : Target.at_most(row, 1.03, subject:)
      end
    ].freeze
  end
end
