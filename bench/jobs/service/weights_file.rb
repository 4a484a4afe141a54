# frozen_string_literal: true

require "json"

module Bench
  # A safetensors file with the tensors of a BERT encoder, full of random bits. It is written and read here in plain
  # Ruby, so that neither contender is checked against itself.
  module WeightsFile
    class << self
      def write(path, layers:, hidden:)
        bytes = 0
        tensors = shapes(layers, hidden).transform_values do |shape|
          { dtype: "F32", shape:, data_offsets: [bytes, bytes += 4 * shape.inject(:*)] }
        end
        header = JSON.generate(tensors)
        header += " " * (-header.bytesize % 8)
        File.open(path, "wb") { |file| file.write([header.bytesize].pack("Q<"), header, Random.new(1).bytes(bytes)) }
      end

      # Each tensor's bytes, by its name.
      def read(path)
        File.open(path, "rb") do |file|
          tensors = JSON.parse(file.read(file.read(8).unpack1("Q<")))
          tensors.transform_values { |tensor| file.read(tensor["data_offsets"].reverse.inject(:-)) }
        end
      end

      private

      def shapes(layers, hidden)
        tables = { word: 30_522, position: 512, token_type: 2 }
        parts = { "embeddings.LayerNorm" => [hidden], "pooler.dense" => [hidden, hidden] }
        layers.times { |index| parts.update(layer(hidden).transform_keys { "encoder.layer.#{index}.#{_1}" }) }
        pairs = parts.flat_map { |name, shape| [["#{name}.weight", shape], ["#{name}.bias", shape.first(1)]] }
        tables.to_h { |name, rows| ["embeddings.#{name}_embeddings.weight", [rows, hidden]] }.merge(pairs.to_h)
      end

      def layer(hidden)
        square = %w[self.query self.key self.value output.dense].to_h { ["attention.#{_1}", [hidden, hidden]] }
        { **square, "attention.output.LayerNorm" => [hidden], "intermediate.dense" => [4 * hidden, hidden],
                    "output.dense" => [hidden, 4 * hidden], "output.LayerNorm" => [hidden] }
      end
    end
  end
end
