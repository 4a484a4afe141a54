# frozen_string_literal: true

module CudaGraph
  # Turns what users have into what the extension takes: an Array or a binary String.
  module HostData
    class << self
      def coerce(data, dtype)
        return data if data.is_a?(Array) || data.is_a?(String)
        return data.get_string if defined?(IO::Buffer) && data.is_a?(IO::Buffer)
        return from_binary(data, dtype) if data.respond_to?(:to_binary)

        from_memory_view(data, dtype) ||
          raise(TypeError, "data must be an Array, a binary String, an IO::Buffer, a MemoryView or something " \
                           "with to_binary, not #{data.class}")
      end

      # For `memcpy(from:)`, where a buffer stays a buffer.
      def copy_source(from, to)
        from.is_a?(Buffer) ? from : coerce(from, (to.dtype if to.is_a?(Buffer)))
      end

      # For the keywords of an update. In an exchange, `from:` is a rank or nil.
      def changes(changes)
        return changes if changes[:from] in Integer | nil

        changes.merge(from: copy_source(changes[:from], changes[:to]))
      end

      private

      def from_binary(data, dtype)
        check_dtype(data, dtype.to_s) if dtype && data.is_a?(Buffer)
        bytes = data.to_binary
        count = data.size if data.respond_to?(:size)
        check_item_size(data, bytes.bytesize / count, dtype) if count.is_a?(Integer) && count.positive?
        bytes
      end

      def from_memory_view(data, dtype)
        bytes, item_size = Native.memory_view_bytes(data)
        check_item_size(data, item_size, dtype) if bytes
        bytes
      end

      # Here and below, bytes pass as anything, and anything passes as bytes.
      def check_dtype(buffer, wanted)
        return if [buffer.dtype.name, wanted].include?("uint8") || buffer.dtype.name == wanted

        raise TypeError, "a buffer of #{buffer.dtype} is not converted to #{wanted}; go through to_a"
      end

      def check_item_size(data, item_size, dtype)
        wanted = dtype ? Native.dtype_size(dtype) : 1
        return if [item_size, wanted].include?(1) || item_size == wanted

        raise TypeError, "the elements of this #{data.class} have #{item_size} bytes, but a #{dtype} has #{wanted}"
      end
    end
  end
  private_constant :HostData
end
