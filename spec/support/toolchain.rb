# frozen_string_literal: true

require "cuda_graph/cli"

# Examples tagged :nvcc or :curand skip on a machine that lacks it.
module Toolchain
  LIBRARIES = CudaGraph.const_get(:CLI)::Libraries

  class << self
    # Its file, or nil.
    def nvcc
      return @nvcc if defined?(@nvcc)

      @nvcc = CudaGraph.const_get(:Native).host_compiler && LIBRARIES.nvcc(LIBRARIES.targets.first).file
    rescue CudaGraph::LibraryNotFoundError
      @nvcc = nil
    end

    def curand? = !LIBRARIES.curand(LIBRARIES.nvrtc(LIBRARIES.targets.first)).nil?
  end
end

RSpec.configure do |config|
  config.before(:each, :nvcc) { skip "needs g++, and nvcc: run `cuda_graph setup --nvcc`" unless Toolchain.nvcc }
  config.before(:each, :curand) { skip "needs cuRAND: run `cuda_graph setup --curand`" unless Toolchain.curand? }
end
