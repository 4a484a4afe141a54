# frozen_string_literal: true

# Copies: the verb, its `add_*` method, and how a node of this type is read and drawn.
module CudaGraph
  class Stream # :nodoc:
    # Copies between buffers of one length and dtype.
    # @param from [Buffer, Array, String] host data is copied as it is at this call
    # @return [Node, self]
    def memcpy(from:, to:, label: nil)
      Native.add_work(@state.sink, label, :memcpy, { from: HostData.copy_source(from, to), to: })
    end
  end

  class Graph # :nodoc:
    # @see Stream#memcpy
    # @return [Node]
    def add_memcpy(from:, to:, after: nil, label: nil)
      Native.add_work([self, after], label, :memcpy, { from: HostData.copy_source(from, to), to: })
    end
  end

  class Node # :nodoc:
    # @return [Buffer, nil] for host data, its snapshot
    def from = setting(:from)

    # @return [Buffer, nil]
    def to = setting(:to)

    # @return [:host_to_device, :device_to_host, :device_to_device, :host_to_host, nil]
    def direction = setting(:direction)
  end

  class Sketch # :nodoc:
    private

    def memcpy_details(node) = "#{size(node.to)}, #{node.direction.name.tr("_", " ")}"
  end
end
