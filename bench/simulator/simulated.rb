# frozen_string_literal: true

require "cuda_graph"

module SimulatorBench
  # The job as a graph on the simulator.
  class Simulated
    TILE = 16

    def initialize(problem, sanitize)
      @sanitize = sanitize
      @start = problem.start.pack("f*")
      @output = CudaGraph::Buffer.from(@start, dtype: :float32)
      @executable = capture(problem).instantiate
    end

    def reset
      CudaGraph.simulator.sanitize = @sanitize
      @output.write(@start)
    end

    def run = @executable.run

    def result = @output.to_binary

    private

    # Only nodes with no path between them can be a hazard, so the second branch is what turns that check on.
    def capture(problem)
      program = CudaGraph.load(File.join(__dir__, "kernels.cu"))
      inputs = problem.inputs.map { |values| CudaGraph::Buffer.from(values, dtype: :float32) }
      counter = CudaGraph::Buffer.new(1, dtype: :int32)
      job = ->(branch) { branch.launch(program[problem.name], *problem.scalars, *inputs, @output, **geometry(problem)) }
      bystander = ->(branch) { branch.launch(program[:count], counter, threads: 1) }
      CudaGraph::Graph.capture { |stream| stream.parallel(job, bystander) }
    end

    def geometry(problem)
      problem.name == :saxpy ? { threads: problem.n } : { grid: [problem.n / TILE] * 2, block: [TILE, TILE] }
    end
  end
end
