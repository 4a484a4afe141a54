# frozen_string_literal: true

require_relative "../lineup"
require_relative "weights_file"

module Bench
  # A service's rows in `rake bench:jobs`. The model has `nodes` layers and a hidden size of `elements`.
  #
  # - `serve` answers `calls` requests of `buffers` tokens. It counts the elements that are right in every embedding.
  #   `serve_plain` does so without the optimizer, whose branches take more of the card's queues.
  # - `hold_scratch` caches the encoder at lengths up to `buffers`, and counts likewise. It reports bytes, not time.
  # - `load_weights` loads the model's weights. Its count is 1 if every byte is right.
  module Service
    REQUESTS = Row::Table.new("Microseconds for each request, from 4 threads", 1e3)
    MEMORY = Row::Table.new("MiB of device memory", 1024.0**2)
    LOADS = Row::Table.new("Milliseconds for each load", 1e6)

    THREADS = { service_threads_16: [:serve, 16], service_threads_128: [:serve, 128],
                service_threads_plain: [:serve_plain, 16] }.map do |name, (job, tokens)|
      Row.new(name, "the encoder, #{tokens} tokens, #{"not " if job == :serve_plain}optimized",
              job:, calls: 200, buffers: tokens, table: REQUESTS, turn: Row::Turn.new(1, 2, 1, 5), **Lineup::ENCODER)
    end.freeze

    ROWS = [
      *THREADS,
      Row.new(:service_scratch, "the encoder at 11 lengths",
              job: :hold_scratch, buffers: 512, table: MEMORY, turn: Row::Turn.new(0, 1, 1, 3), **Lineup::ENCODER),
      Row.new(:service_weights, "the encoder's weights",
              job: :load_weights, table: LOADS, turn: Row::Turn.new(1, 2, 1, 5), **Lineup::ENCODER)
    ].freeze

    PYTHON = "Python safetensors"
    # For each job, this gem's contenders and their workers' arguments.
    WAYS = {
      **%i[serve serve_plain].to_h { |job| [job, { "copies: 1" => "1", "copies: 4" => "4" }] },
      hold_scratch: { "the longest alone" => "longest", "own scratch" => "own", "shared scratch" => "shared" }
    }.freeze

    TARGETS = [
      *THREADS.map { |row| Target.times_faster(row.name, 2, subject: "copies: 4", rival: "copies: 1") },
      Target.at_most(:service_scratch, 1.1, subject: "shared scratch", rival: "the longest alone"),
      Target.at_most(:service_weights, 1.2, subject: "Safetensors.load", rival: PYTHON)
    ].freeze

    class << self
      # Each worker has one row, so that no failure costs another. `folder` is for the weights.
      def contenders(rows, folder)
        rows.flat_map do |row|
          next loaders(row, File.join(folder, "#{row.name}.safetensors")) if row.job == :load_weights

          WAYS.fetch(row.job).map { |name, way| worker(name, row) { ruby(row, way) } }
        end
      end

      private

      def loaders(row, path)
        [worker(PYTHON, row) { Lineup.python("service/load_weights.py", weights(row, path)) },
         worker("Safetensors.load", row) { ruby(row, weights(row, path)) }]
      end

      def weights(row, path)
        layers, *, hidden = row.request(0).split.drop(1).map { |size| Integer(size) }
        WeightsFile.write(path, layers:, hidden:) unless File.exist?(path)
        path
      rescue SystemCallError => e
        raise Failure, "cannot write the weights: #{e.message}"
      end

      def worker(name, row, &) = Worker.new(name, row:, start_seconds: 60, answer_seconds: 20, &)

      def ruby(row, way) = [RbConfig.ruby, File.join(__dir__, "worker.rb"), row.request(0), way]
    end
  end
end
