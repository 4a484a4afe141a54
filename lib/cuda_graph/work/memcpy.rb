# frozen_string_literal: true

# Copies: the verb, its `add_*` method, and how a node of this type is read and drawn.
module CudaGraph
  class Stream # :nodoc:
    # Copies between buffers of one dtype, on any cards: all their elements, or a rectangle of `rows` by `width`.
    # @param from [Buffer, Array, String] host data is copied as it is at this call
    # @param from_pitch [Integer, nil] elements from one row to the next; by default `width`, as is `to_pitch`
    # @return [Node, self]
    def memcpy(from:, to:, rows: nil, width: nil, from_pitch: nil, to_pitch: nil, label: nil)
      from = HostData.copy_source(from, to)
      Native.add_work(self, label, :memcpy, from, to, rows, width, from_pitch, to_pitch)
    end
  end

  class Graph # :nodoc:
    # @see Stream#memcpy
    # @return [Node]
    def add_memcpy(from:, to:, rows: nil, width: nil, from_pitch: nil, to_pitch: nil, after: nil, label: nil)
      from = HostData.copy_source(from, to)
      Native.add_work([self, after], label, :memcpy, from, to, rows, width, from_pitch, to_pitch)
    end
  end

  class Node # :nodoc:
    # @return [Buffer, Integer, nil] for host data, its snapshot; for an exchange, a rank
    def from = setting(:from)

    # @return [Buffer, Integer, nil] for an exchange, a rank
    def to = setting(:to)

    # @return [:host_to_device, :device_to_host, :device_to_device, :host_to_host, nil]
    def direction = setting(:direction)

    # @return [Integer, nil] of a copy of a rectangle, in elements
    def from_pitch = setting(:from_pitch)

    # @return [Integer, nil] of a copy of a rectangle, in elements
    def to_pitch = setting(:to_pitch)
  end

  class Sketch # :nodoc:
    private

    def memcpy_details(node) = "#{area(node, node.to)}, #{node.direction.name.tr("_", " ")}"
  end
end
