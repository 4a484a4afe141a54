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

    def arrows = @graph.edges.map { |from, to| Arrow.new(from.id, to.id) }

    def caption(node)
      heading = [node.type, kernel_name(node)].compact.join(" ")
      place = node.source_location&.then { |location| "#{relative(location.path)}:#{location.lineno}" }
      [node.label&.to_s, heading, details(node), place].compact
    end

    private

    def kernel_name(node) = node.kernel&.name

    def details(node)
      case node.type
      when :kernel then shape(node)
      when :memcpy then "#{size(node.to)}, #{node.direction.name.tr("_", " ")}"
      when :memset then "#{size(node.buffer)} to #{node.value}"
      when :gemm then "#{node.m}x#{node.k} by #{node.k}x#{node.n} #{node.c.dtype}"
      when :foreign then contents(node)
      when :alloc, :free then size(node.buffer)
      end
    end

    def shape(node)
      *sizes, shared = Native.node_settings(node).values_at(:grid, :block, :shared_memory)
      grid, block = sizes.map { |triple| triple.join("x").delete_suffix("x1").delete_suffix("x1") }
      "grid #{grid}, block #{block}#{", #{shared} bytes shared" if shared.positive?}"
    end

    def contents(node) = node.__send__(:setting, :inner_types).tally.map { |type, count| "#{count} #{type}" }.join(", ")

    def size(buffer) = "#{buffer.length} #{buffer.dtype} (#{buffer.bytesize} bytes)"

    def relative(path) = path.b.delete_prefix(@folder).force_encoding(path.encoding)
  end
  private_constant :Sketch
end
