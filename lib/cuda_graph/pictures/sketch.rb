# frozen_string_literal: true

module CudaGraph
  # What a picture of a {Graph} shows: the words in each box, the arrows, and the graphs nested in a node.
  class Sketch
    # `from` and `to` are node ids.
    Arrow = Struct.new(:from, :to, :text, :bold)

    def initialize(graph)
      @graph = graph
      @folder = File.join(Dir.pwd.b, "")
    end

    def name = @graph.name&.to_s

    def nodes = @graph.nodes

    def first_node = @graph.root_nodes.first

    def nested(node) = (node.type == :child ? [node.child] : node.bodies).map { |graph| Sketch.new(graph) }

    # Each is a title, and the nodes that a box is drawn around.
    def groups = []

    def arrows = @graph.edges.map { |from, to| Arrow.new(from.id, to.id) }

    def caption(node)
      heading = [node.type, kernel_name(node)].compact.join(" ")
      place = node.source_location&.then { |location| "#{relative(location.path)}:#{location.lineno}" }
      [node.label&.to_s, heading, details(node), node.section&.then { |name| "in #{name}" }, place].compact
    end

    private

    def kernel_name(node) = node.kernel&.name

    # Each file in work/ defines the method for its own type.
    def details(node)
      method = :"#{node.type}_details"
      __send__(method, node) if respond_to?(method, true)
    end

    def foreign_details(node)
      node.__send__(:setting, :inner_types).tally.map { |type, count| "#{count} #{type}" }.join(", ")
    end

    def alloc_details(node) = size(node.buffer)

    def free_details(node) = size(node.buffer)

    def area(node, buffer)
      return size(buffer) unless node.rows

      pitches = Native.node_settings(node).slice(:from_pitch, :to_pitch, :pitch)
      ["#{node.rows}x#{node.width} #{buffer.dtype} (#{node.bytesize} bytes)", *words(pitches)].join(", ")
    end

    def words(settings) = settings.map { |name, value| "#{name} #{value}" }

    def size(buffer) = "#{buffer.length} #{buffer.dtype} (#{buffer.bytesize} bytes)"

    def relative(path) = path.b.delete_prefix(@folder).force_encoding(path.encoding)
  end
  private_constant :Sketch
end
