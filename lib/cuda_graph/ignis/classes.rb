# frozen_string_literal: true

module CudaGraph
  # This gem's classes, with Ignis's types and defaults.
  module IgnisNames
    # Ignis hands out streams and events as Fiddle pointers.
    module FiddleHandle
      # @return [Fiddle::Pointer, nil]
      def handle = super&.then { |address| Fiddle::Pointer.new(address) }

      # @return [Fiddle::Pointer]
      def to_ptr = Fiddle::Pointer.new(super.address)
    end

    # Ignis hands out graphs and executables as FFI pointers.
    module FfiHandle
      # @return [FFI::Pointer, nil]
      def handle = super&.then { |address| FFI::Pointer.new(address) }
    end

    # The same as {CudaGraph::Device}.
    class Device < CudaGraph::Device
    end

    # An event whose handle is a Fiddle pointer.
    class Event < CudaGraph::Event
      include FiddleHandle
    end

    # A stream whose handle is a Fiddle pointer, and whose default is the null stream.
    class Stream < CudaGraph::Stream
      include FiddleHandle

      @defaults = {}

      class << self
        # @return [Stream] the null stream
        def default(device: nil)
          return Stream.default(device:) unless equal?(Stream)

          index = DeviceChoice.index(device)
          @defaults[index] ||= new(synchronous: true, device: index)
        end
      end

      # @param synchronous [Boolean] whether this is the null stream
      def initialize(synchronous: false, non_blocking: false, device: nil)
        synchronous ? borrow(0, DeviceChoice.index(device), owner: nil) : super(non_blocking:, device:)
      end

      # An unknown mode means `:global`.
      # @see CudaGraph::Stream#begin_capture
      def begin_capture(mode: :global) = super(mode: IgnisNames.mode(mode))

      private

      def new_graph = Graph.new
    end

    # A graph whose handle is an FFI pointer.
    class Graph < CudaGraph::Graph
      include FfiHandle

      # @param pointer [FFI::Pointer, Fiddle::Pointer, Integer, #to_ptr, nil]
      # @return [FFI::Pointer]
      def self.to_ffi_ptr(pointer)
        case pointer
        when FFI::Pointer then pointer
        when nil then FFI::Pointer::NULL
        when Integer, Fiddle::Pointer then FFI::Pointer.new(pointer.to_i)
        else
          raise TypeError, "#{pointer.class} is no pointer" unless pointer.respond_to?(:to_ptr)

          to_ffi_ptr(pointer.to_ptr)
        end
      end

      # An unknown mode means `:global`.
      # @see CudaGraph::Graph#capture
      def capture(after: nil, stream: nil, mode: :global, &block)
        super(after:, stream: IgnisNames.stream(stream), mode: IgnisNames.mode(mode), &block)
      end

      # @see CudaGraph::Graph#instantiate
      def instantiate(flags: 0, optimize: false, fuse: true, scratch: nil)
        GraphExecutable.new(self, flags:, optimize:, fuse:, scratch:)
      end

      private

      def new_stream = Stream.new
    end

    # An executable whose handle is an FFI pointer, and which launches on the null stream by default.
    class GraphExecutable < CudaGraph::GraphExecutable
      include FfiHandle

      # @see CudaGraph::GraphExecutable#launch
      def launch(stream: nil, times: 1, params: nil) = super(stream: stream_for(stream), times:, params:)

      # @see CudaGraph::GraphExecutable#upload
      def upload(stream: nil) = super(stream: stream_for(stream))

      private

      def stream_for(given)
        device = Native.executable_device(self)
        IgnisNames.stream(given, device) || Scope.stream || Stream.default(device:)
      end
    end

    # As {CudaGraph::GraphCapture}, with these classes.
    module GraphCapture
      # @see CudaGraph::GraphCapture.capture
      def self.capture(stream: nil, optimize: false, &block) = Graph.capture(stream:, &block).instantiate(optimize:)

      # @see CudaGraph::GraphCapture.capture_and_launch
      def self.capture_and_launch(stream: nil, repeat: 1, optimize: false, &block)
        capture(stream:, optimize:, &block).run(stream:, times: repeat)
      end
    end

    def self.mode(mode) = Capture::MODES.include?(mode) ? mode : :global

    # A real ignis, if one is loaded, supplies its own streams.
    def self.stream(stream, device = nil) = stream && Stream.wrap(stream, device:)
  end
  private_constant :IgnisNames
end
