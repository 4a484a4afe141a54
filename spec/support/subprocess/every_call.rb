# frozen_string_literal: true

# Goes once through the calls that borrow from Ruby objects, and returns what they computed.
module EveryCall
  extend Prelude

  class << self
    def data
      short = CudaGraph::Buffer.from([1, 2].pack("l*"), dtype: :int32).write([3], offset: 1)
      long = CudaGraph::Buffer.from([7].pack("l") * 2000, dtype: :int32)
      wrapper = CudaGraph::Buffer.wrap(long.address, 2, dtype: :int32, owner: [long])
      [short.to_binary.unpack("l*"), long.to_binary.unpack("l*").sum, wrapper.slice(1, 1).to_a]
    end

    def capturing
      x = ints(0)
      log = []
      child = CudaGraph::Graph.capture { |stream| stream.host { log << :child } }
      graph = CudaGraph::Graph.capture do |stream|
        stream.parallel(->(left) { left.launch(kernel(:add), x, 2, threads: 1, label: "two") }, -> {})
        stream.if_then(x) { |body| body.scratch(1, dtype: :int32) { |spare| body.memset(spare, 1) } }
        stream.embed(child)
      end
      graph.dup.instantiate.run
      [x.to_a, log, graph.nodes.map(&:type), graph["two"].args.last]
    end

    def changing
      x = ints(0)
      log = []
      executable = CudaGraph::GraphCapture.capture do |stream|
        add(stream, x, CudaGraph.param(:amount, 1))
        stream.host(label: :note) { log << :old }
      end
      executable.set(amount: 10).launch.launch(params: { amount: 100 }).update_node(:note) { log << :new }.run
      executable.rebind(x => (y = ints(0))).profile
      executable.recapture { |stream| stream.memcpy(from: [5], to: x) }
      [x.to_a, y.to_a, executable.run && x.to_a, log]
    end
  end
end
