# frozen_string_literal: true

module CudaGraph
  # Which device a call means. Asking is what starts the back end.
  module DeviceChoice
    CURRENT = :cuda_graph_device

    # For the `device:` keyword.
    def self.index(device)
      Backend.start
      case device
      when nil then Thread.current[CURRENT] || 0
      when Device then device.index
      when Integer then device
      else raise TypeError, "device: must be a CudaGraph::Device or an index, not #{device.class}"
      end
    end

    def self.with(index)
      previous = Thread.current[CURRENT]
      begin
        Thread.current[CURRENT] = index
        yield
      ensure
        Interrupts.completing { Thread.current[CURRENT] = previous }
      end
    end
  end
  private_constant :DeviceChoice
end
