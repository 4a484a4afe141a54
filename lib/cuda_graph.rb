# frozen_string_literal: true

require_relative "cuda_graph/version"
require_relative "cuda_graph/errors"
require_relative "cuda_graph/extension"
require_relative "cuda_graph/interrupts"
require_relative "cuda_graph/keywords"
require_relative "cuda_graph/main_ractor"
require_relative "cuda_graph/arch"
require_relative "cuda_graph/backend"
require_relative "cuda_graph/buffer"
require_relative "cuda_graph/cache"
require_relative "cuda_graph/communicator"
require_relative "cuda_graph/condition"
require_relative "cuda_graph/device"
require_relative "cuda_graph/dispatcher"
require_relative "cuda_graph/event"
require_relative "cuda_graph/graph"
require_relative "cuda_graph/graph_capture"
require_relative "cuda_graph/graph_executable"
require_relative "cuda_graph/kernel"
require_relative "cuda_graph/node"
require_relative "cuda_graph/param"
require_relative "cuda_graph/pinned_buffer"
require_relative "cuda_graph/program"
require_relative "cuda_graph/safetensors"
require_relative "cuda_graph/scratch_pool"
require_relative "cuda_graph/simulator"
require_relative "cuda_graph/stream"

# Each file adds one kind of work to Stream, Graph, Node and the pictures.
Dir.glob("cuda_graph/work/*.rb", base: __dir__).each { |file| require_relative file }

# Captures GPU work into CUDA graphs and replays it, on a GPU or on a simulator.
module CudaGraph
  class << self
    # The back end in use, or the one that first use will start.
    # @return [:cuda, :simulator]
    def backend = Backend.choice

    # Chooses the back end. Call it before first use; it overrides `CUDA_GRAPH_BACKEND`.
    # @param name [:cuda, :simulator]
    def backend=(name)
      Backend.choose(name)
    end

    # The simulator's settings.
    # @return [Simulator]
    def simulator
      MainRactor.check
      @simulator ||= Simulator.new
    end

    # Compiles CUDA C++, or takes the result from the disk cache.
    # @param name [String, nil] the file name that errors and faults show
    # @param options [Array<String>] the compiler's options, such as `"--use_fast_math"`
    # @param headers [Hash{String => String}] the text of each `#include` that is not a file
    # @param compiler [:nvrtc, :nvcc] nvcc takes a whole program, host code included, and keeps its device code
    # @return [Program]
    # @raise [CompileError]
    def compile(source, name: nil, options: [], headers: {}, compiler: :nvrtc, device: nil)
      MainRactor.check
      ProgramLoader.compile(source, name || "source.cu", device, options:, headers:, compiler:)
    end

    # Compiles a `.cu` file, or loads a `.ptx`, `.cubin` or `.fatbin` file. `options:`, `headers:` and `compiler:` are
    # as {compile} takes them, and only for a `.cu` file.
    # @param path [String, Pathname]
    # @param sm_count [Integer, nil] the multiprocessors that the code was tuned for; another number warns
    # @return [Program]
    # @raise [ArchitectureError] if it was built for another card, or for a newer driver
    # @raise [CompileError] if it does not compile, or is damaged
    def load(path, options: [], headers: {}, compiler: :nvrtc, sm_count: nil, device: nil)
      MainRactor.check
      ProgramLoader.load_file(File.path(path), sm_count, device, options:, headers:, compiler:)
    end

    # A named stand-in for a number in a graph, which {GraphExecutable#set} changes.
    # @return [Param]
    def param(name, default)
      MainRactor.check
      Native.param_new(name, default)
    end
  end
end
