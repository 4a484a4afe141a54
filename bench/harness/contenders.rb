# frozen_string_literal: true

require "rbconfig"
require_relative "rows"
require_relative "subprocess"
require_relative "worker"

module Bench
  # How to build and start each contender.
  module Contenders
    WORKERS = File.expand_path("../workers", __dir__)
    BUILD_SECONDS = 30
    OPTIMIZED = "optimized"
    UNFUSED = "fuse: false"

    class << self
      # C++ is first, as the baseline. `folder` takes what it builds.
      def all(folder, rows)
        [cpp(folder), ruby, unfused, optimized,
         python("CuPy", "cupy"), python("cuda.core", "cuda.core"), python("PyTorch", "torch"),
         *fusers("torch.compile", rows & (Rows::ELEMENT_WISE + Rows::NEIGHBOURS)),
         *fusers("cupy.fuse", rows & Rows::ELEMENT_WISE)]
      end

      def cpp(folder) = Worker.new("C++") { build_cpp(folder, cuda_home) }

      def ruby = Worker.new("cuda_graph") { [RbConfig.ruby, File.join(WORKERS, "ruby", "main.rb")] }

      def optimized = Worker.new(OPTIMIZED) { [RbConfig.ruby, File.join(WORKERS, "ruby", "main.rb"), "optimize"] }

      def unfused = Worker.new(UNFUSED) { [RbConfig.ruby, File.join(WORKERS, "ruby", "main.rb"), "unfused"] }

      def fusers(name, rows)
        script = File.join(WORKERS, "python", "fusers.py")
        rows.map { |row| Worker.new(name, row:, start_seconds: 50) { [interpreter, script, name, row.request(0)] } }
      end

      def python(name, library) = Worker.new(name) { [interpreter, File.join(WORKERS, "python", "main.py"), library] }

      def interpreter = ENV.fetch("PYTHON", "python3")

      private

      def build_cpp(folder, home)
        program, ptx = %w[worker kernels.ptx].map { |name| File.join(folder, name) }
        Subprocess.run([File.join(home, "bin", "nvcc"), "--ptx", "-o", ptx, File.join(WORKERS, "kernels.cu")],
                       seconds: BUILD_SECONDS)
        Subprocess.run([ENV.fetch("CXX", "g++"), "-std=c++17", "-O2", "-I#{home}/include", "-o", program,
                        File.join(WORKERS, "cpp", "main.cpp"), *libraries(home)], seconds: BUILD_SECONDS)
        [program, ptx]
      end

      # The stub stands in for libcuda only while linking; the driver's own is loaded at run time.
      def libraries(home)
        folders = Dir.glob("{lib64,lib,targets/*/lib}", base: home).map { |path| File.join(home, path) }
        [*folders.flat_map { |it| ["-L#{it}", "-L#{it}/stubs", "-Wl,-rpath,#{it}"] }, "-lcuda", "-lcublas"]
      end

      def cuda_home
        compilers = ENV.fetch("PATH", "").split(File::PATH_SEPARATOR).map { |folder| File.join(folder, "nvcc") }
        homes = compilers.select { |path| File.executable?(path) }.map { |path| File.dirname(File.realpath(path), 2) }
        [ENV.fetch("CUDA_HOME", nil), *homes, "/usr/local/cuda"].compact.find { |home| toolkit?(home) } ||
          raise(Failure, "found no CUDA toolkit with bin/nvcc and include/cuda.h; set CUDA_HOME")
      end

      def toolkit?(home) = %w[bin/nvcc include/cuda.h].all? { |path| File.exist?(File.join(home, path)) }
    end
  end
end
