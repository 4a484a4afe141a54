# frozen_string_literal: true

module CudaGraph
  # Chooses the back end, and starts it at first use.
  module Backend
    NAMES = %i[cuda simulator].freeze
    SANITIZE = %i[warn raise off].freeze
    NOTICE = "cuda_graph: no NVIDIA driver found, so running on the CPU simulator " \
             "(set CUDA_GRAPH_BACKEND=simulator to silence this)"
    LOCK = Mutex.new

    @chosen = nil
    @started = nil
    @quiet = false
    @sanitize = nil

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
        name = parse(name, NAMES, "CudaGraph.backend=")
        if @started && @started != name
          raise InvalidOperationError, "the :#{@started} back end is already in use; choose :#{name} before first use"
        end

        @chosen = name
      end

      def start
        MainRactor.check
        @started || LOCK.synchronize { @started || Interrupts.held_off { launch } }
      end

      def sanitize
        MainRactor.check
        @sanitize || parse(setting("CUDA_GRAPH_SANITIZE") || :warn, SANITIZE, "CUDA_GRAPH_SANITIZE")
      end

      def sanitize=(name)
        MainRactor.check
        @sanitize = parse(name, SANITIZE, "CudaGraph.simulator.sanitize=")
        Native.simulator_sanitize(@sanitize != :off, @sanitize == :raise)
      end

      private

      def launch
        name = choice
        self.sanitize = sanitize if name == :simulator
        Native.start(name == :simulator ? setting("CUDA_GRAPH_SIMULATE") || "sm_90" : nil)
        warn NOTICE if name == :simulator && !asked_for && !@quiet
        @started = name
      end

      def asked_for
        @chosen || setting("CUDA_GRAPH_BACKEND")&.then { |name| parse(name, NAMES, "CUDA_GRAPH_BACKEND") }
      end

      def setting(variable) = ENV.fetch(variable, "").strip.then { |value| value unless value.empty? }

      def parse(name, names, source)
        names.find { |known| known.name == name.to_s.downcase } ||
          raise(ArgumentError, "#{source} must be #{names[..-2].join(", ")} or #{names.last}, not #{name.inspect}")
      end
    end
  end
  private_constant :Backend
end
