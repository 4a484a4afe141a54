# frozen_string_literal: true

require_relative "source_location"

module CudaGraph
  # One operation in a {Graph}. A reader for something that its verb was not given returns nil.
  class Node
    private_class_method :new

    # @return [Integer] its place in its graph. Ids count from 0 and are never reused
    def id = Native.node_identity(self).last

    # @return [Graph] the one that it was added to: for a node in a body or a child, that body or child
    def graph = Native.node_graph(self)

    # @return [Symbol] such as `:kernel`, `:memcpy` or `:while`; docs/capture.md gives the type for each verb
    def type = summary[0]

    # @return [Symbol, String, nil]
    def label = summary[1]

    # @return [String, nil] the names of the {Stream#section}s that it was captured in, joined by `/`
    def section = summary[4]

    # @return [SourceLocation, nil] the line of the user's code that added it
    def source_location
      _, _, path, line = summary
      SourceLocation[path, line].freeze if path
    end

    # @return [Array<Node>]
    def dependencies = Native.node_dependencies(self)

    # @return [Array<Node>]
    def dependents = Native.node_dependents(self)

    # @return [Buffer, nil] that of a memset, an all_reduce or a broadcast, or the scratch of an alloc or a free
    def buffer = setting(:buffer)

    # @return [Integer, nil] of a copy, memset, alloc or free
    def bytesize = setting(:bytesize)

    # @return [Integer, nil] of a copy or memset of a rectangle
    def rows = setting(:rows)

    # @return [Integer, nil] of a copy or memset of a rectangle
    def width = setting(:width)

    # @return [Array<Buffer>, nil] those that a foreign node holds
    def buffers = setting(:buffers)

    # @return [Buffer, Condition, nil]
    def condition = setting(:condition)

    # @return [Event, nil]
    def event = setting(:event)

    # @return [Array<Graph>] a conditional's bodies, each a live graph: then and else, the loop's, or the arms
    def bodies = type == :child ? [] : Native.node_nested(self)

    # @return [Graph, nil] the first of {#bodies}
    def body = bodies.first

    # @return [Graph, nil] a child node's copy of the graph that was embedded. It cannot be edited
    def child = (Native.node_nested(self).first if type == :child)

    # Changes the node in its graph. Executables that were made earlier are not affected.
    # @param changes the keywords of its verb; also `kernel:`, `args:`, `buffer:`, `value:`, `condition:`, `event:`
    # @yield in place of a host node's block
    # @return [self]
    def update(**changes, &block)
      Native.node_update(self, HostData.changes(changes), block)
      @snapshot &&= nil
      self
    end

    # @return [Boolean] whether both are the same node of the same graph
    def ==(other) = other.is_a?(Node) && Native.node_identity(self) == Native.node_identity(other)
    alias eql? ==

    # @return [Integer]
    def hash = Native.node_identity(self).hash

    # A node only names a place in a graph, so it is its own copy.
    # @return [self]
    def dup = self
    alias clone dup

    # @return [String]
    def inspect
      "#<#{[self.class, id, type, label&.inspect, source_location&.then { |place| "at #{place}" }].compact.join(" ")}>"
    rescue InvalidOperationError
      "#<#{self.class} #{id} gone>"
    end
    alias to_s inspect

    private

    # A node that an executable reports carries its own, since its graph may have changed.
    def summary = @snapshot || Native.node_summary(self)

    def setting(keyword) = Native.node_settings(self)[keyword]
  end
end
