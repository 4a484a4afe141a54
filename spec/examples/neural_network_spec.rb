# frozen_string_literal: true

require_relative "../../examples/neural_network/problem"
require_relative "../../examples/neural_network/reference"
require_relative "../../examples/neural_network/trainer"
require_relative "support/scripts"

RSpec.describe "examples/neural_network.rb" do
  include Scripts

  let(:problem) { NeuralNetwork::Problem.generate(Random.new(7), samples: 37, hidden: 9) }
  let(:trainer) { NeuralNetwork::Trainer.new(problem) }

  it "lowers the loss tenfold and agrees with plain Ruby" do
    outcome = run_script("examples/neural_network.rb")

    expect(outcome).to have_attributes(status: 0, err: "")
    expect(Float(outcome.field("loss after"))).to be < Float(outcome.field("loss before")) / 10
    expect(Float(outcome.field("largest difference"))).to be < 1e-4
  end

  it "reaches the single card's weights with ranks that share the samples unevenly", :nccl do
    outcome = run_script("examples/neural_network.rb", "--ranks", "3")

    expect(outcome).to have_attributes(status: 0, err: "")
    expect(Float(outcome.field("largest difference of 3 ranks from one card"))).to be < 1e-5
  end

  it "refuses a number of ranks that would leave one without samples" do
    expect(%w[0 65 two].map { run_script("examples/neural_network.rb", "--ranks", _1) })
      .to all(have_attributes(status: 1, err: /\AUsage: .* from 1 to 64\n\z/))
  end

  it "gives each queued step its own rate" do
    reference = NeuralNetwork::Reference.new(problem)
    [0.1, 0.01, 0.2].each { |rate| [trainer, reference].each { |network| network.step(rate) } }

    expect(trainer.weights).to match(reference.weights.map { |weight| be_within(1e-5).of(weight) })
  end

  it "steps down the slope of the loss, as measured by finite differences" do
    before = trainer.weights
    trainer.step(1.0)
    slopes = (problem.hidden_layer + problem.output_layer).flat_map { |unit| unit.each_index.map { slope(unit, _1) } }

    expect(before.zip(trainer.weights).map { |old, new| old - new }).to match(slopes.map { be_within(1e-4).of(_1) })
  end

  it "measures the loss without changing a weight" do
    expect { trainer.loss }.not_to(change { trainer.weights })
  end

  def slope(unit, index)
    weight = unit[index]
    above, below = [1e-5, -1e-5].map do |nudge|
      unit[index] = weight + nudge
      NeuralNetwork::Reference.new(problem).loss
    end
    unit[index] = weight
    (above - below) / 2e-5
  end
end
