# frozen_string_literal: true

require_relative "device_choice"
require_relative "scope"

module CudaGraph
  # A GPU, or a simulated one.
  class Device
    class << self
      # @return [Integer]
      def count
        Backend.start
        Native.device_count
      end

      # @return [Array<Device>]
      def list = Array.new(count) { |index| new(index) }

      # @return [Device] device 0
      def default = new(0)

      # @return [Device] the one whose {#use} block this Fiber is in, or else the default
      def current = new(DeviceChoice.index(nil))

      # @return [Boolean] whether work runs on a real GPU
      def available?
        CudaGraph.backend == :cuda && count.positive?
      rescue NoDeviceError, CudaError, UnsupportedError
        false
      end
    end

    # @return [Integer]
    attr_reader :index, :compute_capability_major, :compute_capability_minor

    # @return [Integer, nil] the multiprocessors, or nil if the driver would not say
    attr_reader :sm_count

    # @return [String]
    attr_reader :name

    # @return [Integer] bytes
    attr_reader :total_memory

    # @raise [NoDeviceError] if there is no such device
    def initialize(index = 0)
      Backend.start
      @name, @compute_capability_major, @compute_capability_minor, @sm_count, @total_memory = Native.device_card(index)
      @index = index
    end

    # @return [String] such as `"9.0"`
    def compute_capability = "#{compute_capability_major}.#{compute_capability_minor}"

    # @return [Integer] bytes
    def free_memory = Native.device_free_memory(DeviceChoice.index(self))

    # Waits for all the streams of this device that the gem knows, and for the null stream.
    # @return [self]
    def synchronize
      MainRactor.check
      Scope.forbid("waiting for the device")
      Native.device_synchronize(index)
      self
    end

    # Makes this the current device of this Fiber during the block. A {Stream#use} around it counts there only if the
    # stream is on this device.
    # @return the block's value
    def use
      raise ArgumentError, "use needs a block" unless block_given?

      DeviceChoice.with(index) { Scope.on_device(self) { yield self } }
    end

    # @return [Boolean] whether both have the same index
    def ==(other) = other.is_a?(Device) && index == other.index
    alias eql? ==

    # @return [Integer]
    def hash = [Device, index].hash

    # @return [String]
    def inspect = "#<#{self.class} #{index}: #{name}, compute capability #{compute_capability}>"
    alias to_s inspect
  end
end
