# frozen_string_literal: true

require_relative "trainer"

module NeuralNetwork
  # One rank's part of the training. It has all the weights and a share of the samples, and its graph adds up the
  # gradients of all ranks.
  class DataParallelTrainer < Trainer
    # The communicator's card must be the current one.
    def initialize(problem, communicator, **options)
      @communicator = communicator
      @all_samples = problem.inputs.length
      super(problem.shard(communicator.rank, communicator.size), **options)
    end

    # Over the samples of all ranks, each of which must ask.
    def loss
      share = upload([super * @samples / @all_samples])
      CudaGraph::Stream.default.all_reduce(@communicator, share)
      share[0]
    end

    private

    def descend(stream, layer, inputs, deltas, rate)
      stream.scratch(layer.length, dtype: :float32) do |sums|
        stream.launch(@kernels[:sum_gradient], @samples, inputs.length / @samples, deltas.length / @samples,
                      inputs, deltas, sums, threads: sums.length)
        stream.all_reduce(@communicator, sums)
        stream.launch(@kernels[:apply_gradient], sums.length, @all_samples, rate, sums, layer, threads: sums.length)
      end
    end
  end
end
