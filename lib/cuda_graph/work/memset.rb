# frozen_string_literal: true

# Memsets: the verb, its `add_*` method, and how a node of this type is read and drawn.
module CudaGraph
  class Stream # :nodoc:
    # Sets every element, or those in a rectangle of `rows` by `width`.
    # @param pitch [Integer, nil] elements from one row to the next; by default `width`
    # @return [Node, self]
    def memset(buffer, value = 0, rows: nil, width: nil, pitch: nil, label: nil)
      Native.add_work(self, label, :memset, buffer, value, rows, width, pitch)
    end
  end

  class Graph # :nodoc:
    # @see Stream#memset
    # @return [Node]
    def add_memset(buffer, value = 0, rows: nil, width: nil, pitch: nil, after: nil, label: nil)
      Native.add_work([self, after], label, :memset, buffer, value, rows, width, pitch)
    end
  end

  class Node # :nodoc:
    # @return [Numeric, Param, nil]
    def value = setting(:value)

    # @return [Integer, nil] of a memset of a rectangle, in elements
    def pitch = setting(:pitch)
  end

  class Sketch # :nodoc:
    private

    def memset_details(node) = "#{area(node, node.buffer)} to #{node.value}"
  end
end
