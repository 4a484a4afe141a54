# frozen_string_literal: true

module CudaGraph
  class Cache
    # One capture of a key: its executable, the value of the block that captured it, and any stream of its own.
    class Copy
      def initialize(executable, state, own_stream:)
        @executable = executable
        @state = state
        @stream = own_stream ? Stream.new(device: Native.executable_device(executable)) : nil
      end

      def lend
        stream = @stream
        stream ? stream.use { yield @executable, @state } : yield(@executable, @state)
      end

      # A borrower may have destroyed either.
      def usable? = !@executable.destroyed? && !@stream&.destroyed?

      # The state is only dropped, not destroyed: it may hold buffers that other copies share.
      def destroy!
        @executable.source_graph.destroy!
        @stream&.destroy!
        @executable.destroy!
      end
    end
    private_constant :Copy
  end
end
