#!/usr/bin/env ruby
# frozen_string_literal: true

# Trains a small network whose training step is one graph, and checks it against the same steps in plain Ruby.
# The graph is captured in neural_network/trainer.rb.
#
# With `--ranks N` it first trains data-parallel, with an all-reduce in each rank's graph, and checks that every rank
# reaches the weights of the single card. Ranks share real GPUs if there are too few; the simulator has a card for each.

$LOAD_PATH.unshift(File.expand_path("../lib", __dir__)) # Not needed once the gem is installed.
require_relative "neural_network/data_parallel_trainer"
require_relative "neural_network/problem"
require_relative "neural_network/ranks"
require_relative "neural_network/reference"
require_relative "neural_network/trainer"

SAMPLES = 64
RATES = Array.new(300) { |step| 0.2 * (0.999**step) }
TOLERANCE = 1e-4 # The device computes in float32, and Ruby in float64.

# The loss after training, and the weights.
def train(network)
  RATES.each { |rate| network.step(rate) }
  [network.loss, *network.weights]
end

def compare(title, ours, theirs)
  differences = ours.zip(theirs).map { |a, b| (a - b).abs }
  difference = differences.find(&:nan?) || differences.max
  puts format("#{title}: %.2e", difference)
  abort "neural_network: the #{title} is over #{TOLERANCE}" unless difference <= TOLERANCE
end

ranks = ARGV.join(" ")[/\A--ranks[ =](\d+)\z/, 1]&.to_i
unless ARGV.empty? || ranks&.between?(1, SAMPLES)
  abort "Usage: neural_network.rb [--ranks N], with N from 1 to #{SAMPLES}"
end

problem = NeuralNetwork::Problem.generate(Random.new(1), samples: SAMPLES, hidden: 12)
begin
  by_rank = ranks && NeuralNetwork::Ranks.map(ranks) { train(NeuralNetwork::DataParallelTrainer.new(problem, _1)) }
  trainer = NeuralNetwork::Trainer.new(problem)
rescue CudaGraph::Error => e
  abort "neural_network: #{e.message}"
end
puts "backend: #{CudaGraph.backend}", format("loss before: %.6f", trainer.loss)

single = train(trainer)
puts format("loss after: %.6f", single.first)
compare("largest difference", single, train(NeuralNetwork::Reference.new(problem)))
compare("largest difference of #{ranks} ranks from one card", by_rank.flatten, single * ranks) if ranks
