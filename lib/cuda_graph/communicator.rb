# frozen_string_literal: true

require_relative "other_threads"
require_relative "resource"

module CudaGraph
  # One rank of a set of cards that run collectives together: through NCCL on GPUs, and within one process on the
  # simulator.
  #
  # @example One thread, and every card
  #   communicators = CudaGraph::Communicator.for_devices(CudaGraph::Device.list)
  #   communicators.zip(gradients) { |own, gradient| Stream.default(device: own.device).all_reduce(own, gradient) }
  class Communicator
    include Resource

    # With these, no collective waits for another rank before it is on the device: NCCL neither connects at the first
    # one, nor has the ranks register their buffers together in a capture.
    NCCL_DEFAULTS = { "NCCL_RUNTIME_CONNECT" => "0", "NCCL_GRAPH_REGISTER" => "0" }.freeze
    private_constant :NCCL_DEFAULTS

    class << self
      # One process calls this, and hands the result to every rank. It uses no device, so the process can still fork.
      # @return [String] 128 bytes, which serve one set of ranks
      def unique_id = Native.communicator_unique_id(CudaGraph.backend == :simulator)

      # A rank for each card, in their order, all in this process.
      # @param devices [Array<Device, Integer>]
      # @param timeout [Numeric] see {#initialize}
      # @return [Array<Communicator>]
      def for_devices(devices, timeout: 60)
        MainRactor.check
        raise TypeError, "devices must be an Array, not #{devices.class}" unless devices.is_a?(Array)
        raise ArgumentError, "devices must have at least one card" if devices.empty?
        raise TypeError, "devices must have cards or their indices, not nil" if devices.include?(nil)

        members = devices.each_with_index.map { |device, rank| [allocate, rank, DeviceChoice.index(device)] }
        join(members, unique_id, members.length, timeout)
        members.map(&:first)
      end

      private

      def join(members, id, size, timeout)
        unless timeout.is_a?(Numeric) && timeout.real?
          raise TypeError, "timeout: must be a number of seconds, not #{timeout.class}"
        end
        raise ArgumentError, "timeout: must be above 0, not #{timeout}" unless timeout.positive?

        NCCL_DEFAULTS.each { |name, value| ENV[name] ||= value } if CudaGraph.backend == :cuda
        Native.communicator_initialize(members, id, size, timeout.clamp(..Float::MAX).to_f)
      end
    end

    # Waits until all `size` ranks have been made with the same `id`.
    # @param id [String] from {.unique_id}
    # @param timeout [Numeric] the seconds that it waits for the others: here, and in each collective
    # @raise [CommunicatorError] if a rank does not come in time
    def initialize(id:, rank:, size:, device: nil, timeout: 60)
      Communicator.__send__(:join, [[self, rank, DeviceChoice.index(device)]], id, size, timeout)
    end

    # @return [Integer] from 0
    def rank = fields[1]

    # @return [Integer] the number of ranks
    def size = fields[2]

    # @return [Device]
    def device = Device.new(fields[3])

    # Gives up this object's reference. Its graphs, executables and queued work go on using the rank.
    # @return [nil]
    def destroy! = Native.communicator_destroy(self)

    # @return [Boolean] whether {#destroy!} has been called
    def destroyed? = Native.communicator_destroyed(self)

    # @return [Boolean] whether both stand for the same rank of the same set
    def ==(other) = other.is_a?(Communicator) && fields == Native.communicator_fields(other)
    alias eql? ==

    # @return [Integer]
    def hash = fields.hash

    # @return [String]
    def inspect = inspection { "rank #{rank} of #{size}, on device #{fields[3]}" }
    alias to_s inspect

    private

    def fields = Native.communicator_fields(self)
  end
end
