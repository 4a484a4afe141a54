# frozen_string_literal: true

require "open3"

module Helpers
  ROOT = File.expand_path("../..", __dir__)
  KERNELS = File.join(__dir__, "kernels.cu")
  Outcome = Struct.new(:out, :err, :status)

  def self.program = @program ||= CudaGraph.load(KERNELS)

  def self.ffi? = Gem.find_files("ffi.rb").any?

  def self.async? = Gem.find_files("async.rb").any?

  def kernel(name) = Helpers.program[name]

  def ints(*values) = CudaGraph::Buffer.from(values, dtype: :int32)

  def pinned_ints(*values) = CudaGraph::PinnedBuffer.from(values, dtype: :int32)

  def floats(*values) = CudaGraph::Buffer.from(values, dtype: :float32)

  def capture(...) = CudaGraph::Graph.capture(...)

  def replay(...) = capture(...).instantiate.run

  def add(stream, buffer, amount, **options)
    stream.launch(kernel(:add), buffer, amount, threads: buffer.length, **options)
  end

  def append(stream, buffer, digit, **options) = stream.launch(kernel(:append), buffer, digit, threads: 1, **options)

  def add_append(graph, buffer, digit, **options)
    graph.add_kernel(kernel(:append), buffer, digit, threads: 1, **options)
  end

  def edge_ids(graph) = graph.edges.map { |edge| edge.map(&:id) }.sort

  # Holds `stream` back during the block, so that what the block queues is surely still pending.
  # `at_most` seconds is for a block whose calls the driver may make wait for that pending work.
  def holding(stream = CudaGraph::Stream.default, at_most: nil)
    Helpers.program # Loading it would wait for the held work.
    gate = Queue.new
    timer = at_most && Thread.new { sleep(at_most) && gate.close }
    stream.host { gate.pop }
    yield
  ensure
    timer&.kill
    gate.close
  end

  def sanitizing(mode)
    before = CudaGraph.simulator.sanitize
    CudaGraph.simulator.sanitize = mode
    yield
  ensure
    CudaGraph.simulator.sanitize = before
  end

  # Runs the block where no reference to what it makes can linger on the stack.
  def elsewhere(&block) = Thread.new(&block).value

  def free_memory
    3.times { GC.start }
    CudaGraph::Device.current.synchronize.free_memory
  end

  # Runs Ruby in a process of its own, on the same back end, with the shared kernels in `program`.
  def run_script(source, env: {}, prelude: true, deadline: 60)
    header = %(require "cuda_graph"; include CudaGraph; program = CudaGraph.load(#{KERNELS.inspect});) if prelude
    env = { "CUDA_GRAPH_BACKEND" => CudaGraph.backend.name }.merge(env)
    command = ["timeout", "--signal=KILL", deadline.to_s, RbConfig.ruby, "-I#{ROOT}/lib", "-e", "#{header}#{source}"]
    Outcome.new(*Open3.capture3(env, *command))
  end

  def output_of(...)
    outcome = run_script(...)
    raise "the script failed (#{outcome.status}):\n#{outcome.out}#{outcome.err}" unless outcome.status.success?

    outcome.out
  end
end
