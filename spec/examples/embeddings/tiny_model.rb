# frozen_string_literal: true

require "json"

# A BERT of random weights, as a folder and in plain Ruby. Its width is over a warp, and no multiple of one.
class TinyModel
  WIDTH = 36
  INNER = 20
  HEADS = 3
  LAYERS = 2
  POSITIONS = 40
  VOCABULARY = %w[[PAD] [UNK] [CLS] [SEP] [MASK] , ! $ 中 文 cafe moon bread the un ##know ##n ##s].freeze
  CONFIG = { model_type: "bert", hidden_act: "gelu", hidden_size: WIDTH, intermediate_size: INNER,
             num_attention_heads: HEADS, num_hidden_layers: LAYERS, max_position_embeddings: POSITIONS }.freeze
  LAYER = { "attention.self.query" => [WIDTH, WIDTH], "attention.self.key" => [WIDTH, WIDTH],
            "attention.self.value" => [WIDTH, WIDTH], "attention.output.dense" => [WIDTH, WIDTH],
            "attention.output.LayerNorm" => [WIDTH, 1], "intermediate.dense" => [INNER, WIDTH],
            "output.dense" => [WIDTH, INNER], "output.LayerNorm" => [WIDTH, 1] }.freeze

  def initialize
    @random = Random.new(1)
    @weights = { word: VOCABULARY.length, position: POSITIONS, token_type: 2 }
               .to_h { |name, rows| ["embeddings.#{name}_embeddings.weight", table(rows, WIDTH)] }
    parts = [*0...LAYERS].product(LAYER.to_a).map { |layer, (name, shape)| ["encoder.layer.#{layer}.#{name}", shape] }
    [["embeddings.LayerNorm", [WIDTH, 1]], *parts].each do |name, (rows, columns)|
      mean = name.end_with?("LayerNorm") ? 1 : 0
      @weights.update("#{name}.weight" => table(rows, columns, mean), "#{name}.bias" => table(rows, 1))
    end
  end

  def write(folder, dtype: :float32)
    File.write("#{folder}/config.json", CONFIG.to_json)
    File.binwrite("#{folder}/vocab.txt", VOCABULARY.join("\n"))
    buffers = @weights.transform_values { |rows| CudaGraph::Buffer.from(rows.flatten, dtype:) }
    CudaGraph::Safetensors.save("#{folder}/model.safetensors", buffers)
  end

  def embed(ids)
    words, positions, types = %w[word position token_type].map { @weights["embeddings.#{_1}_embeddings.weight"] }
    x = ids.zip(positions).map { |id, position| [words[id], position, types[0]].transpose.map(&:sum) }
    x = normalize(x, "embeddings.LayerNorm")
    LAYERS.times { |index| x = layer(x, "encoder.layer.#{index}") }
    mean = x.transpose.map { |column| column.sum / ids.length }
    mean.map { |value| value / Math.sqrt(dot(mean, mean)) }
  end

  private

  # Fractions that float32 holds exactly, and small enough that different texts keep different vectors.
  def table(rows, columns, mean = 0) = Array.new(rows) { Array.new(columns) { mean + (@random.rand(-64..64) / 256.0) } }

  def layer(x, name)
    bands = %w[query key value].map { |part| heads(linear(x, "#{name}.attention.self.#{part}")) }
    context = bands.transpose.map { |head| attend(*head) }.transpose.map(&:flatten)
    x = residual(x, context, "#{name}.attention.output")
    inner = linear(x, "#{name}.intermediate.dense").map { |row| row.map { _1 * (1 + Math.erf(_1 / Math.sqrt(2))) / 2 } }
    residual(x, inner, "#{name}.output")
  end

  def heads(x) = x.map { |row| row.each_slice(WIDTH / HEADS).to_a }.transpose

  def attend(queries, keys, values)
    queries.map do |query|
      shares = keys.map { |key| Math.exp(dot(query, key) / Math.sqrt(key.length)) }
      values.transpose.map { |column| dot(shares, column) / shares.sum }
    end
  end

  def residual(x, input, name)
    normalize(x.zip(linear(input, "#{name}.dense")).map { |rows| rows.transpose.map(&:sum) }, "#{name}.LayerNorm")
  end

  def linear(x, name) = x.map { |row| parameters(name).map { |weights, (bias)| dot(row, weights) + bias } }

  def normalize(x, name)
    x.map do |row|
      centred = row.map { |value| value - (row.sum / WIDTH) }
      deviation = Math.sqrt(dot(centred, centred) / WIDTH)
      centred.zip(parameters(name)).map { |value, ((scale), (shift))| (value / deviation * scale) + shift }
    end
  end

  def parameters(name) = @weights["#{name}.weight"].zip(@weights["#{name}.bias"])

  def dot(a, b) = a.each_index.sum { |index| a[index] * b[index] }
end
