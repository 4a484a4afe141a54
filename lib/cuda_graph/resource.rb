# frozen_string_literal: true

module CudaGraph
  # For objects that hold a reference to something native.
  module Resource
    private

    # A copy would share the reference, so destroying either would destroy both.
    def initialize_copy(_original)
      raise TypeError, "a #{self.class} cannot be copied"
    end

    # The pointer keeps this object alive, so `make_buffer.to_ptr` does not dangle.
    def ffi_pointer(address)
      require "ffi"
      FFI::Pointer.new(address).tap { |pointer| pointer.instance_variable_set(:@cuda_graph_owner, self) }
    rescue LoadError
      raise LibraryNotFoundError, "to_ptr returns an FFI::Pointer; add the ffi gem, or use the Integer with Fiddle"
    end

    # `inspect` also runs in error messages, where it must not raise.
    def inspection
      "#<#{[self.class, yield, ("destroyed" if destroyed?)].compact.join(" ")}>"
    rescue InvalidOperationError
      "#<#{self.class} destroyed>"
    rescue TypeError
      "#<#{self.class} uninitialized>"
    end
  end
  private_constant :Resource
end
