# frozen_string_literal: true

module BadArguments
  # One of each kind of object, made on demand, and all that can be seen of their state.
  class World
    include Prelude

    # nil is a valid pointer argument, and a fault on a GPU would end the survey.
    SOURCE = <<~CUDA
      struct Extra { int* unused; struct { short2 steps; } inner[1]; };
      __device__ int total;
      __global__ void add(int* x, int amount, Extra) { if (x) x[0] += amount; }
    CUDA
    PTX_FILE = File.join(Dir.mktmpdir.tap { |folder| at_exit { FileUtils.remove_entry(folder) } }, "add.ptx")
    File.write(PTX_FILE, CudaGraph.compile(SOURCE).ptx)
    SAVED_FILE = File.join(File.dirname(PTX_FILE), "saved")

    PARTS = {
      device: -> { CudaGraph::Device.new(@index) },
      program: -> { CudaGraph.compile(SOURCE, device:) },
      kernel: -> { program[:add] },
      buffer: -> { CudaGraph::Buffer.from([1, 2], dtype: :int32, device:) },
      other_buffer: -> { CudaGraph::Buffer.from([3, 4], dtype: :int32, device:) },
      pinned_buffer: -> { CudaGraph::PinnedBuffer.from([5, 6], dtype: :int32, device:) },
      flag: -> { CudaGraph::Buffer.new(1, dtype: :int32, device:) },
      matrix: -> { CudaGraph::Buffer.from([2], dtype: :float32, device:) },
      product: -> { CudaGraph::Buffer.new(1, dtype: :float32, device:) },
      stream: -> { CudaGraph::Stream.new(device:) },
      event: -> { CudaGraph::Event.new(device:).tap { |event| CudaGraph::Stream.default(device:).record(event) } },
      param: -> { CudaGraph.param(:amount, 1) },
      condition: -> { CudaGraph::Condition.new },
      graph: -> { build_graph },
      other_graph: -> { build_graph },
      node: -> { graph[:first] },
      graph_executable: -> { graph.instantiate },
      optimized_graph: -> { graph.instantiate(optimize: true).optimized_graph },
      reason: -> { optimized_graph.reason(:first, :second) },
      fusion: -> { build_fills.instantiate(optimize: true).optimized_graph.fusions.first },
      update_result: -> { graph.instantiate.update(other_graph) },
      profile: -> { graph.instantiate.disable(:first).profile },
      preflight: -> { program.preflight },
      source_location: -> { node.source_location },
      cache: -> { CudaGraph::Cache.new { nil } },
      scratch_pool: -> { CudaGraph::ScratchPool.new },
      communicator: -> { World.communicator(device) },
      unique_id: -> { CudaGraph::Communicator.unique_id },
      simulator: -> { CudaGraph.simulator }
    }.freeze

    STATES = {
      CudaGraph::Buffer => :to_binary.to_proc,
      CudaGraph::Graph => lambda do |graph|
        [graph.nodes.map { |node| [node.type, node.label, node.args, node.block] }, graph.edges, graph.instantiated?,
         graph.captured?, graph.device_id]
      end,
      CudaGraph::GraphExecutable => ->(it) { [it.launch_count, it.params, it.handle, it.source_graph] },
      CudaGraph::Stream => :capturing?.to_proc,
      CudaGraph::Cache => ->(cache) { cache.stats[:size] },
      CudaGraph::Simulator => :budget.to_proc
    }.freeze

    PARTS.each { |name, make| define_method(name) { @parts[name] ||= instance_exec(&make) } }

    def self.part_for(type) = type.name.split("::").last.gsub(/(?<=.)(?=[A-Z])/, "_").downcase.to_sym

    # NCCL takes most of a second to make one, so each world gets another object for the same rank.
    def self.communicator(device)
      @nodes ||= {}
      @nodes[device] ||= CudaGraph::Graph.new.add_exchange(*CudaGraph::Communicator.for_devices([device]))
      @nodes[device].communicator
    end

    def initialize(index = 0)
      @index = index
      @parts = {}
    end

    def extra = { unused: other_buffer, inner: [{ steps: [1, 2] }] }

    def weights_file = CudaGraph::Safetensors.save(SAVED_FILE, { "x" => buffer }) || SAVED_FILE

    def graph_file = graph.save(SAVED_FILE, buffers: { buffer: }) && SAVED_FILE

    def state = @parts.values.map { |part| state_of(part) }

    private

    def state_of(part)
      return :destroyed if part.respond_to?(:destroyed?) && part.destroyed?

      STATES.find { |type, _| part.is_a?(type) }&.last&.call(part)
    rescue CudaGraph::InvalidOperationError => e
      e.message
    end

    def build_fills = CudaGraph::Graph.capture { |stream| 2.times { stream.memset(buffer) } }

    def build_graph
      CudaGraph::Graph.new.tap do |graph|
        graph.add_kernel(kernel, buffer, param, extra, threads: 1, label: :first)
        graph.add_memset(buffer, after: :first, label: :second)
        graph.add_alloc(4, label: :apart)
      end
    end
  end
end
