# frozen_string_literal: true

require "fiddle"

# Other libraries, called as their users would: through Fiddle, with no help from the gem.
module Libraries
  # Calls a C function whose arguments are all integers or pointers, and which returns a status.
  def self.call(library, name, *args)
    @libraries ||= Hash.new { |known, files| known[files] = open_first(files) }
    Fiddle::Function.new(@libraries[library][name], [Fiddle::TYPE_VOIDP] * args.size, Fiddle::TYPE_INT).call(*args)
  end

  def self.call!(library, name, *args)
    status = call(library, name, *args)
    raise "#{name} returned #{status}" unless status.zero?
  end

  # Calls a function that stores its result through its first argument.
  def self.create(library, name, *args) = ("\0" * 8).tap { |place| call!(library, name, place, *args) }.unpack1("Q")

  def self.open_first(files)
    Fiddle.dlopen(files.first)
  rescue Fiddle::DLError
    files.one? ? raise : open_first(files.drop(1))
  end

  # The CUDA driver.
  module Driver
    FILES = %w[libcuda.so.1].freeze

    def self.call(...) = Libraries.call(FILES, ...)

    def self.create(...) = Libraries.create(FILES, ...)

    def self.fill(stream, buffer, value)
      Libraries.call!(FILES, "cuMemsetD32Async", buffer.address, value, buffer.length, stream)
    end

    # A kernel that takes one buffer, in blocks of one thread.
    def self.launch(stream, function, blocks, buffer)
      argument = Fiddle::Pointer.malloc(8, Fiddle::RUBY_FREE).tap { |place| place[0, 8] = [buffer.address].pack("Q") }
      Libraries.call!(FILES, "cuLaunchKernel", function, blocks, 1, 1, 1, 1, 1, 0, stream, [argument.to_i].pack("Q"), 0)
      argument.call_free
    end

    def self.copy(stream, from, to)
      Libraries.call!(FILES, "cuMemcpyDtoDAsync_v2", to.address, from.address, to.bytesize, stream)
    end
  end

  # cuBLAS. Without a workspace, it allocates one in a capture.
  module Cublas
    FILES = %w[libcublas.so.13 libcublas.so.12].flat_map { |file| [file, "/usr/local/cuda/lib64/#{file}"] }.freeze

    def self.handle = @handle ||= Libraries.create(FILES, "cublasCreate_v2")

    # Row-major `c = alpha * a * b`.
    def self.sgemm(stream, a, b, c, m:, n:, k:, alpha: 1, workspace: nil)
      Libraries.call!(FILES, "cublasSetStream_v2", handle, stream)
      Libraries.call!(FILES, "cublasSetWorkspace_v2", handle, workspace.address, workspace.bytesize) if workspace
      Libraries.call!(FILES, "cublasSgemm_v2", handle, 0, 0, n, m, k, [alpha].pack("f"), b.address, n, a.address, k,
                      [0].pack("f"), c.address, n)
    end
  end
end
