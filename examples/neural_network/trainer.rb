# frozen_string_literal: true

require "cuda_graph"

module NeuralNetwork
  # Trains on the device. A step is one launch of one graph.
  class Trainer
    KERNELS = %i[forward subtract backward descend sum_gradient apply_gradient mean_square].freeze

    # @param options for Graph#instantiate
    def initialize(problem, **options)
      @kernels = load_kernels
      @samples = problem.inputs.length
      @width = problem.inputs.first.length
      @units = problem.hidden_layer.length
      @inputs = upload(problem.inputs)
      @targets = upload(problem.targets)
      @hidden_layer = upload(problem.hidden_layer)
      @output_layer = upload(problem.output_layer)
      @loss = CudaGraph::Buffer.new(1, dtype: :float32)
      @executable = capture.instantiate(**options)
    end

    # Queues a step and returns at once. Steps that are already queued keep their own rates.
    def step(rate) = @executable.launch(params: { rate: })

    # The same without a graph, on one stream.
    def step_kernel_by_kernel(rate)
      stream = CudaGraph::Stream.default
      hidden, errors, deltas = @activations ||= [@units, 1, @units].map do |width|
        CudaGraph::Buffer.new(@samples * width, dtype: :float32)
      end
      forward(stream, hidden, errors)
      backward(stream, hidden, errors, deltas)
      updates(hidden, errors, deltas, rate).each { |update| update.call(stream) }
    end

    # The mean squared error. Every step measures it, and one at rate zero changes nothing else.
    def loss
      step(0.0)
      @loss[0]
    end

    def weights = @hidden_layer.to_a + @output_layer.to_a

    private

    def load_kernels
      program = CudaGraph.load(File.join(__dir__, "kernels.cu"))
      KERNELS.to_h { |name| [name, program[name]] }
    end

    def upload(table) = CudaGraph::Buffer.from(table.flatten, dtype: :float32)

    # The activations matter only during a step, so they are scratch memory, which the executable owns.
    def capture
      CudaGraph::Graph.capture(name: "training step") do |stream|
        stream.scratch(@samples * @units, dtype: :float32) do |hidden|
          stream.scratch(@samples, dtype: :float32) do |errors|
            forward(stream, hidden, errors)
            stream.scratch(@samples * @units, dtype: :float32) do |deltas|
              backward(stream, hidden, errors, deltas)
              stream.parallel(*updates(hidden, errors, deltas, CudaGraph.param(:rate, 0.0)))
            end
          end
        end
      end
    end

    def forward(stream, hidden, errors)
      stream.launch(@kernels[:forward], @samples, @width, @units, true, @inputs, @hidden_layer, hidden,
                    threads: hidden.length)
      stream.launch(@kernels[:forward], @samples, @units, 1, false, hidden, @output_layer, errors, threads: @samples)
      stream.launch(@kernels[:subtract], @samples, @targets, errors, threads: @samples)
    end

    # The deltas read the output layer's weights, so they come before the update that changes those.
    def backward(stream, hidden, errors, deltas)
      stream.launch(@kernels[:backward], @samples, @units, errors, @output_layer, hidden, deltas,
                    threads: deltas.length)
    end

    # These do not depend on each other.
    def updates(hidden, errors, deltas, rate)
      [
        ->(stream) { descend(stream, @hidden_layer, @inputs, deltas, rate) },
        ->(stream) { descend(stream, @output_layer, hidden, errors, rate) },
        ->(stream) { stream.launch(@kernels[:mean_square], @samples, errors, @loss, threads: 1) }
      ]
    end

    def descend(stream, layer, inputs, deltas, rate)
      width = inputs.length / @samples
      units = deltas.length / @samples
      stream.launch(@kernels[:descend], @samples, width, units, rate, inputs, deltas, layer, threads: layer.length)
    end
  end
end
