# frozen_string_literal: true

# The ways to launch a kernel, and to read and draw a launch. The extension parses the options of all of them.
module CudaGraph
  # @!method launch(kernel, *args, grid: nil, block: nil, threads: nil, shared_memory: 0, cooperative: false, \
  #   cluster: nil, priority: nil, label: nil)
  #   Launches a kernel. Arguments are converted by its signature.
  #   @param grid [Integer, Array<Integer>] blocks, in up to three dimensions
  #   @param block [Integer, Array<Integer>] threads in a block
  #   @param threads [Integer, Array<Integer>] in place of `grid:`, the threads to cover, in up to three dimensions;
  #     the block defaults to 256 at most
  #   @param shared_memory [Integer] bytes of dynamic shared memory for each block
  #   @param cooperative [Boolean] whether all its blocks are resident at once, as `grid.sync()` needs
  #   @param cluster [Integer, Array<Integer>] blocks in a cluster, in up to three dimensions
  #   @param priority [Integer] in place of the stream's. Lower numbers go first
  #   @return [Node, self]
  class Stream
    private

    # The extension asks for this while any scope is open.
    def sink = @state.sink
  end

  class Kernel # :nodoc:
    # {Stream#launch} on `stream`, or on {Stream.current}.
    # @return [Node, Stream] the node in a capture, and otherwise the stream
    def launch(*args, stream: nil, **options)
      stream ||= Scope.stream || Stream.default(device: Native.kernel_device(self))
      Native.add_kernel(StreamState.of(stream).sink, self, *args, **options)
    end
  end

  class Graph # :nodoc:
    # @see Stream#launch
    # @param after [Node, Array<Node>, nil] what it depends on
    # @return [Node]
    def add_kernel(kernel, *args, after: nil, **options) = Native.add_kernel([self, after], kernel, *args, **options)
  end

  class Node # :nodoc:
    # @return [Kernel, nil]
    def kernel = setting(:kernel)

    # @return [Array, nil]
    def args = setting(:args)

    # @return [Array(Integer, Integer, Integer), nil]
    def grid = setting(:grid)

    # @return [Array(Integer, Integer, Integer), nil]
    def block = setting(:block)

    # @return [Integer, Array<Integer>, nil]
    def threads = setting(:threads)

    # @return [Integer, nil]
    def shared_memory = setting(:shared_memory)

    # @return [Boolean, nil]
    def cooperative = setting(:cooperative)
    alias cooperative? cooperative

    # @return [Array(Integer, Integer, Integer), nil] as it was given or compiled in
    def cluster = setting(:cluster)

    # @return [Integer, nil] as it was given, or that of the stream that it was captured on
    def priority = setting(:priority)
  end

  class Sketch # :nodoc:
    private

    def kernel_details(node)
      settings = Native.node_settings(node)
      shared, cooperative, priority = settings.values_at(:shared_memory, :cooperative, :priority)
      sizes = settings.slice(:grid, :block, :cluster).map do |name, triple|
        "#{name} #{triple.join("x").sub(/(x1)+\z/, "")}"
      end
      others = [("#{shared} bytes shared" if shared.positive?), ("cooperative" if cooperative),
                ("priority #{priority}" if priority)]
      (sizes + others.compact).join(", ")
    end
  end
end
