# frozen_string_literal: true

module CudaGraph
  # The base of the gem's errors. Bad arguments raise Ruby's own classes instead.
  class Error < StandardError; end

  # The call makes no sense in the object's present state.
  class InvalidOperationError < Error; end

  # The call cannot be part of a capture, or needs one.
  class CaptureError < InvalidOperationError; end

  # {GraphExecutable#update!} was refused.
  class UpdateError < InvalidOperationError; end

  # The process was forked after its parent had used a device.
  class ForkError < InvalidOperationError; end

  # CUDA reported a failure.
  class CudaError < Error
    # @return [Integer, nil] the driver's status code
    attr_reader :cuda_code

    def initialize(message = nil, cuda_code: nil)
      super(message)
      @cuda_code = cuda_code
    end
  end

  # A driver call failed.
  class CudaRuntimeError < CudaError; end

  # A kernel did something illegal. It is raised at the next wait.
  class KernelFault < CudaRuntimeError; end

  # Source, PTX or an image was rejected.
  class CompileError < Error
    # @return [String] all that the compiler said
    attr_reader :log

    def initialize(message = nil, log: "")
      super(message)
      @log = log
    end
  end

  # The card, or its driver, cannot run code that was built for another.
  class ArchitectureError < Error
    # @return [String, nil] what the code was built for, such as `"sm_100a"`; for a fatbin, all, with commas between
    attr_reader :target

    # @return [String, nil] the card's
    attr_reader :compute_capability, :device_name

    def initialize(message = nil, target: nil, compute_capability: nil, device_name: nil)
      super(message)
      @target = target
      @compute_capability = compute_capability
      @device_name = device_name
    end
  end

  # A file of weights or a saved graph is damaged, of another kind, too large or from a later release.
  class FormatError < Error; end

  # On the simulator, two nodes with no path between them touched the same bytes, and one wrote.
  class HazardError < Error; end

  # A rank did not come in time or has died, or on the simulator the ranks disagree. The {Communicator} is then lost.
  class CommunicatorError < Error; end

  # Device or page-locked memory ran out, even after a garbage collection.
  class MemoryError < Error; end

  # There is no such device, or no usable driver.
  class NoDeviceError < Error; end

  # One of NVIDIA's libraries is missing.
  class LibraryNotFoundError < Error; end

  # This back end cannot do what was asked.
  class UnsupportedError < Error; end
end
