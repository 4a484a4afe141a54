# frozen_string_literal: true

require_relative "../printable"
require_relative "sketch"

module CudaGraph
  # What Dot and Mermaid share: the walk over a Sketch and those nested in it.
  # A subclass says how to write a box, an arrow and a group.
  class Picture
    BODY_TITLES = { if: %w[then else], while: %w[loop] }.freeze

    def initialize(sketch)
      @sketch = sketch
      @lines = []
      @escaped = {}
    end

    def to_s
      @lines.clear
      frame(@sketch.name) { draw(@sketch, "n", 1) }
      "#{@lines.join("\n")}\n"
    end

    private

    def line(depth, text) = @lines << (("  " * depth) + text)

    def draw(sketch, prefix, depth)
      groups = sketch.groups
      grouped = groups.flat_map(&:last).to_h { |node| [node.id, true] }
      sketch.nodes.each { |node| draw_node(sketch, node, prefix, depth) unless grouped[node.id] }
      groups.each_with_index do |(title, nodes), index|
        enclose("#{prefix}g#{index}", title, depth) { nodes.each { |node| draw_node(sketch, node, prefix, depth + 1) } }
      end
      draw_arrows(sketch, prefix, depth)
    end

    def draw_node(sketch, node, prefix, depth)
      name = "#{prefix}#{node.id}"
      nested = sketch.nested(node)
      line(depth, box(name, sketch.caption(node), decision: !nested.empty? && node.type != :child))
      draw_nested(node, nested, name, depth)
    end

    def draw_arrows(sketch, prefix, depth)
      sketch.arrows.each { |it| line(depth, arrow("#{prefix}#{it.from}", "#{prefix}#{it.to}", it.text, it.bold)) }
    end

    def draw_nested(node, nested, name, depth)
      nested.each_with_index do |sketch, index|
        group = "#{name}_#{index}"
        first = sketch.first_node
        enclose(group, title(node, index), depth) do
          first ? draw(sketch, "#{group}_", depth + 1) : line(depth + 1, box("#{group}_", ["nothing"], decision: false))
        end
        line(depth, arrow_into(name, group, "#{group}_#{first&.id}"))
      end
    end

    def title(node, index) = BODY_TITLES.dig(node.type, index) || (node.type == :child ? "child" : "arm #{index}")

    # The nodes of a large graph mostly repeat a few texts.
    def escaped_lines(texts) = texts.flat_map { |text| @escaped[text] ||= Printable.lines(text).map { escape(_1) } }
  end
  private_constant :Picture
end
