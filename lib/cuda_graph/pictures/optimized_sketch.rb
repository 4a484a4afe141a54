# frozen_string_literal: true

require_relative "sketch"

module CudaGraph
  # What a picture of an {OptimizedGraph} shows. It reads no settings, since the source graph may have changed.
  class OptimizedSketch < Sketch
    def nested(node) = @graph.__send__(:nested_in, node).map { |graph| OptimizedSketch.new(graph) }

    def groups
      @graph.__send__(:own_fusions).map do |fusion|
        ["fused, #{fusion.scope} scope", fusion.loop? ? fusion.nodes.first(1) : fusion.nodes]
      end
    end

    def arrows
      @graph.reasons.map { |edge| Arrow.new(edge.from.id, edge.to.id, edge.kind.name.tr("_", " "), edge.programmatic?) }
    end

    private

    def kernel_name(node) = @graph.__send__(:kernel_name, node)

    def details(_node) = nil
  end
  private_constant :OptimizedSketch
end
