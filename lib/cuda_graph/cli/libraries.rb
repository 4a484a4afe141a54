# frozen_string_literal: true

module CudaGraph
  module CLI
    # NVIDIA's libraries, as the gem would find them now. A missing one raises, with the places that were tried.
    module Libraries
      # `target` is what it compiles for: the card that was asked about, an earlier card, or nil if it knows neither.
      Nvrtc = Struct.new(:file, :version, :include_folders, :missing_headers, :passed_over, :target)
      Nvcc = Struct.new(:file, :version, :target)
      # Every release compiles for it.
      COMMON_TARGET = "sm_90"
      NO_HOST_COMPILER = "nvcc needs g++, which is not on PATH; on Debian or Ubuntu, run: sudo apt-get install g++"

      class << self
        # The architectures of the cards. This starts the back end, if it can be started.
        def targets
          Device.list.map { |card| "sm_#{card.compute_capability.delete(".")}" }.uniq
        rescue Error, ArgumentError
          [COMMON_TARGET]
        end

        # A driver for CUDA 12 cannot load what CUDA 13 compiles.
        def driver_major = (Native.driver_release&.first || 13).clamp(12, 13)

        # The newest CUDA that the driver and all of these cards support.
        def cuda_major(targets) = [driver_major, *targets.map { |target| Native.newest_cuda_major(target) }].min

        def nvrtc(target, major = driver_major) = Nvrtc.new(*Native.find_nvrtc_for(major, target))

        def nvcc(target, major = driver_major) = Nvcc.new(*Native.find_nvcc_for(major, target))

        # cuRAND's header as that NVRTC finds it, or nil.
        def curand(nvrtc)
          nvrtc.include_folders.map { |folder| File.join(folder, "curand_kernel.h") }.find { |file| File.exist?(file) }
        end

        def cublas(targets) = Native.find_cublas(cuda_major(targets))
      end
    end
  end
end
