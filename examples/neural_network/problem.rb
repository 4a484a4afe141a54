# frozen_string_literal: true

module NeuralNetwork
  # The training data and the first weights of a network with one hidden layer and one output.
  # `inputs` has a row for each sample. A layer has a row for each unit: a weight for each input, then a bias.
  Problem = Struct.new(:inputs, :targets, :hidden_layer, :output_layer) do
    # Points of the plane, with the height of a saddle that no linear model can fit.
    def self.generate(random, samples:, hidden:)
      table = ->(rows, columns) { Array.new(rows) { Array.new(columns) { random.rand(-1.0..1.0) } } }
      inputs = table.call(samples, 2)
      new(inputs, inputs.map { |x, y| Math.sin(2 * x) * y }, table.call(hidden, 3), table.call(1, hidden + 1))
    end

    # The same network, with every `size`th sample from sample `rank` on.
    def shard(rank, size)
      self.class.new(inputs[(rank..).step(size)], targets[(rank..).step(size)], hidden_layer, output_layer)
    end
  end
end
