# frozen_string_literal: true

require_relative "../scope"

module CudaGraph
  # A graph goes into a file with its kernels and the contents of its buffers.
  class Graph
    # Loads what {#save} wrote. It needs neither NVRTC nor the source. A saved graph is code: load only what you trust.
    # @param path [String, Pathname]
    # @return [Graph] with buffers and variables of its own
    # @raise [FormatError] if the file is damaged, of another kind, past a limit, or from a later release
    # @raise [ArchitectureError] if it has no code for the card
    def self.load(path, device: nil) = allocate.tap { |graph| graph.__send__(:initialize_from, path, device) }

    # Waits for the work that uses its buffers, and writes it. The file is replaced whole or not at all.
    # @param buffers [Hash{String, Symbol => Buffer}] those that the loader will want; see {#buffers}
    # @param archs [Array<String>, nil] the cards to keep a cubin for, such as `%w[sm_86 sm_90]`; by default, its own
    # @return [self]
    # @raise [InvalidOperationError] for a host block, foreign work, an external event, wrapped memory or an address
    def save(path, buffers: {}, archs: nil)
      Scope.forbid("saving a graph")
      Native.graph_save(self, File.path(path), name, buffers, archs)
      self
    end

    # @return [Hash{String, Symbol => Buffer}] what {#save} was given as `buffers:`; empty unless it was loaded
    def buffers
      Native.graph_device(self) # It raises for a graph that has been destroyed.
      @buffers || {}.freeze
    end

    private

    def initialize_from(path, device)
      @name, buffers = Native.graph_load(self, File.path(path), DeviceChoice.index(device))
      @buffers = buffers.freeze
    end
  end
end
