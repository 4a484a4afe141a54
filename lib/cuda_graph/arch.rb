# frozen_string_literal: true

module CudaGraph
  # Which cards run code that was built for a given architecture.
  module Arch
    # The rule behind {Program#preflight}. It needs no device.
    #
    # Plain PTX runs on its card and all later ones, and a cubin on the later ones of its major version. An `f`
    # target stays within its family, and an `a` target runs on its own card alone.
    # @param target [String] such as `"sm_90"`, `"sm_90a"` or `"sm_100f"`
    # @param compute_capability [String] the card's, such as `"9.0"`
    # @param image [:ptx, :cubin]
    # @return [Boolean]
    def self.compatible?(target, compute_capability, image: :ptx)
      raise ArgumentError, "image: must be :ptx or :cubin, not #{image.inspect}" unless %i[ptx cubin].include?(image)

      MainRactor.check
      Native.arch_compatible(target, compute_capability, image == :cubin)
    end
  end
end
