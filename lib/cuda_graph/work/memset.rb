# frozen_string_literal: true

# Memsets: the verb, its `add_*` method, and how a node of this type is read and drawn.
module CudaGraph
  class Stream # :nodoc:
    # Sets every element.
    # @return [Node, self]
    def memset(buffer, value = 0, label: nil) = Native.add_work(@state.sink, label, :memset, { buffer:, value: })
  end

  class Graph # :nodoc:
    # @see Stream#memset
    # @return [Node]
    def add_memset(buffer, value = 0, after: nil, label: nil)
      Native.add_work([self, after], label, :memset, { buffer:, value: })
    end
  end

  class Node # :nodoc:
    # @return [Numeric, Param, nil]
    def value = setting(:value)
  end

  class Sketch # :nodoc:
    private

    def memset_details(node) = "#{size(node.buffer)} to #{node.value}"
  end
end
