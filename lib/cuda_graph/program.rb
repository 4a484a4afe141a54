# frozen_string_literal: true

require_relative "program_loader"
require_relative "resource"

module CudaGraph
  # Kernels that are loaded on one device; see {CudaGraph.compile} and {CudaGraph.load}.
  class Program
    include Resource

    private_class_method :new

    # An instance of a template is compiled the first time that it is asked for.
    # @param name [Symbol, String] the C++ name, such as `:saxpy`, `"blas::dot"` or `"sum<float>"`, or the mangled one
    # @return [Kernel]
    # @raise [KeyError] if there is no such kernel
    # @raise [CompileError] if the template does not compile with those arguments
    def [](name) = Native.program_kernel(self, name)

    # @return [Array<String>] with the instances of templates that exist so far
    def kernel_names = Native.program_kernel_names(self)

    # @return [String, nil] nil for a cubin, and for a fatbin with no PTX for this card
    def ptx = Native.program_ptx(self)

    # A `__device__` or `__constant__` variable. The buffer keeps the program loaded.
    # @param name [Symbol, String]
    # @return [Buffer]
    # @raise [KeyError] if there is no such variable
    def global(name, dtype:) = Native.program_global(self, name, dtype)

    # The size of a C++ type, as the compiler gives it at the end of the source. Each new name takes a compilation.
    # @param type_name [Symbol, String] such as `"curandState"` or `"ns::Pair<int, float>"`
    # @return [Integer] bytes
    # @raise [KeyError] if there is no such type, or it is incomplete
    # @raise [UnsupportedError] if the program was loaded without its source
    def sizeof(type_name) = Native.program_sizeof(self, type_name)

    # @return [Preflight] how it was judged against its card
    def preflight = Preflight.__send__(:new, *Native.program_preflight(self))

    # Gives up this object's reference. Its kernels, and graphs that use them, keep it loaded.
    # @return [nil]
    def destroy! = Native.program_destroy(self)

    # @return [Boolean] whether {#destroy!} has been called
    def destroyed? = Native.program_destroyed(self)

    # @return [String]
    def inspect = inspection { kernel_names.join(", ") }
  end
end
