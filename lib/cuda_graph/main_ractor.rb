# frozen_string_literal: true

module CudaGraph
  # The extension relies on one GVL, and every Ractor has its own. Its objects cannot be sent to another Ractor, so
  # only the calls that need none of them have to check.
  module MainRactor
    def self.check
      return if Ractor.current.equal?(Ractor.main)

      raise UnsupportedError, "cuda_graph works only in the main Ractor; use threads, which run while it waits"
    end
  end
  private_constant :MainRactor
end
