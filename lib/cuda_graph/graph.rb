# frozen_string_literal: true

require_relative "capture"
require_relative "graph/building"
require_relative "graph/saving"
require_relative "pictures/dot"
require_relative "pictures/mermaid"
require_relative "resource"

module CudaGraph
  # Work and its order, as plain data. Fill it by capture, by the `add_*` methods, or both, then {#instantiate} it.
  #
  # Wherever a node is expected, its label will do.
  class Graph
    include Resource
    include Building

    # Records the block's work into a new graph. The block runs once and executes nothing.
    # @param stream [Stream, nil] the stream to capture; by default, a new one
    # @param mode [:global, :thread_local, :relaxed] only `:relaxed` lets the block read, write and wait
    # @yieldparam stream [Stream]
    # @return [Graph]
    def self.capture(stream: nil, mode: :global, name: nil, &block) = new(name:).capture(stream:, mode:, &block)

    # @return [String, Symbol, nil]
    attr_reader :name

    # @return [Object] a tag of the user's own, nil at first
    attr_accessor :device_id

    # @param flags [Integer] must be 0, as in CUDA
    def initialize(flags: 0, name: nil)
      raise ArgumentError, "Graph.new takes no block; use Graph.capture { |stream| ... }" if block_given?
      raise TypeError, "flags: must be an Integer, not #{flags.class}" unless flags.is_a?(Integer)
      raise ArgumentError, "flags: must be 0, the only value that CUDA has, not #{flags}" unless flags.zero?

      MainRactor.check
      Native.graph_initialize(self)
      @name = name
      @device_id = nil
      @captured = false
      @prioritized = nil
    end

    # Records more work into this graph. If the block is left early, the graph is as it was.
    # @param after [Node, Array<Node>, nil] what the new work depends on; by default, nothing
    # @yieldparam stream [Stream]
    # @return [self]
    def capture(after: nil, stream: nil, mode: :global, &block)
      raise ArgumentError, "capture needs a block; Stream#begin_capture is the form without one" unless block
      raise FrozenError.new("can't capture into frozen #{inspect}", receiver: self) if frozen?

      Capture.new(self, stream || new_stream, mode, chosen: !stream.nil?).run(after, &block)
      self
    end

    # @return [Boolean] whether a capture into it has finished
    def captured = @captured || false
    alias captured? captured

    # @param flags [Integer] a sum of 1 (auto free), 2 (upload), 4 (device launch) and 8 (node priority)
    # @param optimize [Boolean] whether to fuse kernels, run independent work side by side, and start dependent
    #   kernels sooner. The results are the same; see {GraphExecutable#optimized_graph}
    # @param fuse [Boolean] false leaves fusing out of that
    # @param scratch [ScratchPool, nil] holds its scratch and its gemms' workspaces; by default it has its own
    # @return [GraphExecutable]
    def instantiate(flags: 0, optimize: false, fuse: true, scratch: nil)
      GraphExecutable.new(self, flags:, optimize:, fuse:, scratch:)
    end

    # @return [Boolean] whether it has been instantiated since its last edit
    def instantiated? = Native.graph_instantiated(self)

    # Checks all that {#instantiate} would, without touching the device.
    # @return [self]
    def validate!
      Native.graph_validate(self)
      self
    end

    # @return [Integer] its own nodes, not those in its bodies and children
    def node_count = Native.graph_node_count(self)

    # @return [Integer]
    def root_node_count = Native.graph_root_node_count(self)

    # @return [Array<Node>] in the order in which they were added
    def nodes = Native.graph_nodes(self)

    # @return [Array<Node>] those that depend on nothing
    def root_nodes = Native.graph_root_nodes(self)

    # @return [Array<Array(Node, Node)>] pairs of a node and one that depends on it
    def edges = Native.graph_edges(self).each_slice(2).to_a

    # @return [Array<Node>] each after its dependencies; among those that are ready, the earliest added first
    def topological_order = Native.graph_topological_order(self)

    # @param key [Integer, Symbol, String] an id or a label
    # @return [Node, nil]
    # @raise [ArgumentError] if several nodes have that label
    def [](key) = Native.graph_find(self, key)

    # @return [String] a Graphviz picture
    def to_dot = Dot.new(Sketch.new(self)).to_s

    # @return [String] a Mermaid flowchart
    def to_mermaid = Mermaid.new(Sketch.new(self)).to_s

    # A `CUgraph` of the graph as it stands; on the simulator, a token. It lasts until the graph is destroyed,
    # or is edited and asked for its handle again.
    # @return [Integer, nil]
    def handle = (Native.graph_handle(self, DeviceChoice.index(nil)) unless destroyed?)

    # Gives up this object's reference. Executables, clones and bodies keep what they need.
    # @return [nil]
    def destroy!
      @buffers = nil unless frozen?
      Native.graph_destroy(self)
    end

    # @return [Boolean] whether {#destroy!} has been called
    def destroyed? = Native.graph_destroyed(self)

    # Whether both stand for the same graph, as two reads of a node's body do. A clone is another graph.
    def ==(other) = other.is_a?(Graph) && Native.graph_identity(self) == Native.graph_identity(other)
    alias eql? ==

    # @return [Integer]
    def hash = Native.graph_identity(self).hash

    # @return [String]
    def inspect = inspection { [name&.to_s&.inspect, size_text].compact.join(" ") }
    alias to_s inspect

    private

    # `clone` and `dup` make an independent graph.
    def initialize_copy(original) = Native.graph_initialize_copy(self, original)

    def new_stream = Stream.new

    def note_priority(stream)
      @prioritized = { device: stream.device, priority: stream.priority } unless stream.priority.zero?
    end

    # A stream with the priority of the one that it was captured on, if that had one.
    def prioritized_stream = (Stream.new(**@prioritized) if @prioritized)

    def size_text
      node_count == 1 ? "1 node" : "#{node_count} nodes"
    rescue CaptureError
      "capturing"
    end
  end
end
