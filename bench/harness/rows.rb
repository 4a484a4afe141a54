# frozen_string_literal: true

require_relative "row"

module Bench
  # What `rake bench` measures. A sample times `calls` calls of a job, and gives back a counter that started at zero.
  #
  # Most jobs work on a chain of `nodes` one-thread kernels, which each add to the counter. Beyond that:
  #
  # - `replay_buffers` and `objects`: each node reads the 1 that it adds from a buffer of its own.
  # - `set` and `recapture_*` give a scalar the values `amount`, `amount + 1` and so on, and then replay once,
  #   untimed, to show that the last one arrived.
  # - `round_trip` copies `elements` bytes from pageable memory to new device memory, and from there to new pageable
  #   memory. Its count is the number of bytes that came back, or -1 if any differs.
  # - `gemm` adds the scores of `buffers` heads of 64, for `elements` tokens, to a `float32` result, from `float16`
  #   queries and keys that hold the heads side by side. Its count is the number of products that arrived.
  # - `chains` and `chains_queued`: the nodes form one chain for each of `buffers` arrays of `elements` integers, and
  #   are captured on one stream, chain after chain. Each adds a shared array of ones to its own array.
  # - `steps`: twice over, y = 0.3 x, y += z, y = tanh(y), y += x, on `elements` floats. Its count is the number of
  #   elements within 1e-5 of what the host computes.
  # - `neighbours`: each node computes y[i] = 3 x[(i + 257) % elements] + x[0] + 1 in 32 bits, and then x and y change
  #   places. x starts as 0, 1, 2 and so on. Its count is the number of elements that equal what the host computes.
  module Rows
    OBJECTS = Row::Table.new("Ruby objects allocated for each call", 1.0)
    TRANSFERS = Row::Table.new("Milliseconds for each round trip", 1e6)
    REPLAYS = Row::Table.new("Microseconds to replay and wait, for work captured on one stream", 1e3)
    FUSIONS = Row::Table.new("Microseconds to replay and wait, for different or communicating kernels", 1e3)

    # Rows that are quick, or whose targets are as close as a few percent, get more turns.
    OFTEN = Row::Turn.new(2, 5, 5)
    TWICE = Row::Turn.new(2, 5, 2)

    CALLS = [
      Row.new(:replay, "replay, host", calls: 50, turn: OFTEN),
      Row.new(:replay_100, "replay of 100 nodes on 100 buffers, host",
              job: :replay_buffers, nodes: 100, calls: 50, turn: TWICE),
      Row.new(:replay_1000, "replay of 1,000 nodes on 1,000 buffers, host",
              job: :replay_buffers, nodes: 1000, calls: 20, turn: Row::Turn.new(1, 3, 2)),
      Row.new(:replay_times, "launch(times: 1000), host, per replay", calls: 1000, turn: OFTEN),
      Row.new(:launch, "plain kernel launch, host", calls: 50, turn: OFTEN),
      Row.new(:capture, "capture, per node", nodes: 1000),
      Row.new(:instantiate, "capture and instantiate, per node of 1,000", nodes: 1000, turn: TWICE),
      Row.new(:replay_and_wait, "100 kernels replayed and waited for", nodes: 100, calls: 10),
      Row.new(:launch_and_wait, "the same 100 launched one by one", nodes: 100, calls: 5),
      Row.new(:set_100, "set one node's scalar, of 100 nodes", job: :set, nodes: 100, calls: 1000, turn: TWICE),
      Row.new(:set_10000, "set one node's scalar, of 10,000 nodes",
              job: :set, nodes: 10_000, calls: 1000, turn: TWICE),
      Row.new(:recapture_one, "recapture 1,000 nodes, one differs", nodes: 1000),
      Row.new(:recapture_all, "recapture 1,000 nodes, all differ", nodes: 1000),
      Row.new(:gemm_512, "a batched, strided gemm, 12 heads of 512 tokens: bound by the host",
              job: :gemm, calls: 100, buffers: 12, elements: 512, turn: TWICE),
      Row.new(:gemm_1024, "the same of 1,024 tokens: bound by the card",
              job: :gemm, calls: 100, buffers: 12, elements: 1024, turn: TWICE),
      Row.new(:objects, "replay of 10 nodes on 10 buffers", nodes: 10, calls: 500, table: OBJECTS)
    ].freeze

    ROUND_TRIP = Row.new(:round_trip, "a 256 MB String to a Buffer and back",
                         elements: 256 << 20, table: TRANSFERS, turn: Row::Turn.new(0, 1, 1))

    SIZES = { "256" => 256, "16K" => 16 << 10, "256K" => 256 << 10, "4M" => 4 << 20 }.freeze
    SHAPES = { chain: ["a chain of 100", 100, 1], branches: ["8 chains of 12", 96, 8],
               pair: ["2 independent kernels", 2, 2] }.freeze

    # Branches cost the host more to launch, which shows most when replays are queued without waiting.
    CHAINS = SHAPES.flat_map do |shape, (title, nodes, buffers)|
      sizes = { nodes:, buffers:, table: REPLAYS, turn: shape == :pair ? OFTEN : Row::SHORT_SAMPLES }
      waited = SIZES.map do |size, elements|
        Row.new(:"#{shape}_#{size}", "#{title}, #{size} elements",
                job: :chains, calls: size == "4M" && nodes > 2 ? 4 : 20, elements:, **sizes)
      end
      waited << Row.new(:"#{shape}_queued", "#{title}, 256 elements, one wait for 50 replays",
                        job: :chains_queued, calls: 50, elements: 256, **sizes)
    end.freeze

    STEPS = { "4M" => [4 << 20, 10], "32M" => [32 << 20, 3] }.map do |size, (elements, calls)|
      Row.new(:"steps_#{size}", "8 float steps, #{size} elements",
              job: :steps, nodes: 8, calls:, elements:, table: FUSIONS)
    end.freeze

    NEIGHBOURS = { "256" => 256, "1K" => 1024 }.map do |size, elements|
      Row.new(:"neighbours_#{size}", "100 kernels that read neighbours, #{size} elements",
              job: :neighbours, nodes: 100, calls: 10, elements:, table: FUSIONS)
    end.freeze

    # The rows that the optimizer takes part in, and those that Python's fusers do too.
    OPTIMIZED = [*CHAINS, *STEPS, *NEIGHBOURS].freeze
    ELEMENT_WISE = [*CHAINS.select { |row| row.job == :chains && row.name.start_with?("chain_") }, *STEPS].freeze

    ALL = [*CALLS, ROUND_TRIP, *OPTIMIZED].freeze
  end
end
