# frozen_string_literal: true

module CudaGraph
  # Chooses the back end, and starts it at first use.
  module Backend
    NAMES = %i[cuda simulator].freeze
    NOTICE = "cuda_graph: no NVIDIA driver found, so running on the CPU simulator " \
             "(set CUDA_GRAPH_BACKEND=simulator to silence this)"
    LOCK = Mutex.new

    @chosen = nil
    @started = nil
    @quiet = false

    class << self
      # Whether to keep back the notice about falling back to the simulator.
      attr_writer :quiet

      def started? = !@started.nil?

      def choice
        MainRactor.check
        @started || asked_for || (Native.driver_installed ? :cuda : :simulator)
      end

      def choose(name)
        MainRactor.check
        name = parse(name, "CudaGraph.backend=")
        if @started && @started != name
          raise InvalidOperationError, "the :#{@started} back end is already in use; choose :#{name} before first use"
        end

        @chosen = name
      end

      def start
        MainRactor.check
        @started || LOCK.synchronize { @started || Interrupts.held_off { launch } }
      end

      private

      def launch
        name = choice
        Native.start(name == :simulator ? setting("CUDA_GRAPH_SIMULATE") || "sm_90" : nil)
        warn NOTICE if name == :simulator && !asked_for && !@quiet
        @started = name
      end

      def asked_for = @chosen || setting("CUDA_GRAPH_BACKEND")&.then { |name| parse(name, "CUDA_GRAPH_BACKEND") }

      def setting(variable) = ENV.fetch(variable, "").strip.then { |value| value unless value.empty? }

      def parse(name, source)
        NAMES.find { |known| known.name == name.to_s.downcase } ||
          raise(ArgumentError, "#{source} must be cuda or simulator, not #{name.inspect}")
      end
    end
  end
  private_constant :Backend
end
