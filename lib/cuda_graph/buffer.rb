# frozen_string_literal: true

require_relative "host_data"
require_relative "resource"
require_relative "scope"

module CudaGraph
  # Typed device memory. Reads and writes first wait for the queued work that uses it, on any stream.
  #
  # The dtypes are `:int8` to `:int64`, `:uint8` to `:uint64`, `:float16`, `:bfloat16`, `:float32` and `:float64`.
  class Buffer
    include Resource

    # A buffer with a copy of `data`.
    # @param data [Array<Numeric>, String, IO::Buffer, #to_binary] or a MemoryView exporter
    # @return [Buffer]
    def self.from(data, dtype:, device: nil)
      MainRactor.check
      data = HostData.coerce(data, dtype)
      allocate.tap { |buffer| Native.buffer_initialize_from(buffer, data, dtype, DeviceChoice.index(device)) }
    end

    # Borrows another library's device memory. Reads and writes wait for every stream that the gem knows.
    # @param address [Integer, FFI::Pointer, Fiddle::Pointer]
    # @param owner [Object] kept alive for as long as the buffer, or any graph or launch that uses it
    # @return [Buffer]
    # @raise [ArgumentError] unless all the elements lie in one allocation on the device
    def self.wrap(address, length, dtype:, owner:, device: nil)
      raise ArgumentError, "only device memory can be wrapped; use Buffer.wrap" if self <= PinnedBuffer

      address = address.to_i if address.respond_to?(:null?)
      device ||= owner.device if owner.is_a?(Buffer)
      Native.buffer_wrap(address, length, dtype, DeviceChoice.index(device), owner)
    end

    # A buffer of `length` zeros.
    def initialize(length, dtype: :uint8, device: nil)
      raise ArgumentError, "new takes no block; use from(Array.new(length) { ... }, dtype:)" if block_given?

      Native.buffer_initialize(self, length, dtype, DeviceChoice.index(device))
    end

    # @return [Integer] elements
    def length = Native.buffer_length(self)
    alias size length

    # @return [Integer]
    def bytesize = length * Native.buffer_item_size(self)

    # @return [Symbol]
    def dtype = Native.buffer_dtype(self)

    # @return [Device]
    def device = Device.new(Native.buffer_device(self))

    # Once this has been read, any work might use the buffer, so reads and writes wait for every stream.
    # @return [Integer]
    def address = Native.buffer_address(self)

    # @return [FFI::Pointer] the {#address}
    def to_ptr = ffi_pointer(address)

    # A view of some elements. It keeps the memory alive.
    # @return [Buffer]
    def slice(offset, length) = Native.buffer_slice(self, offset, length)

    # Copies `data` in, starting at element `offset`.
    # @param (see .from)
    # @return [self]
    # @raise [IndexError] if it does not fit
    def write(data, offset: 0)
      Scope.forbid("writing a buffer")
      Native.buffer_write(self, HostData.coerce(data, dtype), offset)
      self
    end

    # @return [Array<Numeric>]
    def to_a = read(0, length)

    # @return [String] the bytes, little-endian
    def to_binary
      Scope.forbid("reading a buffer")
      Native.buffer_to_binary(self)
    end

    # One element or several. A negative index counts from the end.
    # @param index [Integer, Range]
    # @raise [IndexError] if any of it lies outside the buffer
    def [](index)
      case index
      when Integer then read(*span(index, index, index)).first
      when Range then read(*range_span(index))
      else raise TypeError, "an index must be an Integer or a Range, not #{index.class}"
      end
    end

    # Gives up this object's reference. Slices, graphs and queued launches keep the memory for as long as they need it.
    # @return [nil]
    def destroy! = Native.buffer_destroy(self)

    # @return [Boolean] whether {#destroy!} has been called
    def destroyed? = Native.buffer_destroyed(self)

    # Whether both are the same elements of the same memory.
    def ==(other) = other.is_a?(Buffer) && Native.buffer_identity(self) == Native.buffer_identity(other)
    alias eql? ==

    # @return [Integer]
    def hash = Native.buffer_identity(self).hash

    # @return [String]
    def inspect = inspection { "#{length} #{dtype}" }
    alias to_s inspect

    private

    def read(offset, count)
      Scope.forbid("reading a buffer")
      Native.buffer_to_a(self, offset, count)
    end

    def range_span(range)
      unless [range.begin, range.end].compact.all?(Integer)
        raise TypeError, "a Range of elements must have Integer ends, not #{range.inspect}"
      end

      span(range, range.begin || 0, range.end || -1, exclusive: range.exclude_end? && !range.end.nil?)
    end

    def span(index, first, last, exclusive: false)
      start, stop = [first, last].map { |position| position.negative? ? position + length : position }
      stop += 1 unless exclusive
      raise IndexError, "#{index} lies outside #{inspect}" unless start.between?(0, length) && stop <= length

      [start, [stop - start, 0].max]
    end
  end
end
