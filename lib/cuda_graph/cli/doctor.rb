# frozen_string_literal: true

require_relative "libraries"

module CudaGraph
  module CLI
    # Reports on each thing that the gem needs, and goes on past those that fail.
    class Doctor
      TOPICS = { "cuda_graph" => :gem, "driver" => :driver, "back end" => :backend, "cards" => :cards,
                 "NVRTC" => :nvrtc, "headers" => :headers, "cuBLAS" => :cublas, "NCCL" => :nccl, "cuRAND" => :curand,
                 "nvcc" => :nvcc, "cache" => :cache, "replay" => :replay }.freeze
      MARGIN = 12
      KERNEL = "__global__ void doctor(int* x) { x[threadIdx.x] += threadIdx.x + 1; }"
      # The same, for a machine that cannot compile.
      PTX_FILE = File.expand_path("doctor.ptx", __dir__)

      def run
        Backend.quiet = true
        failed = TOPICS.reject { |title, topic| report(title) { send(topic) } }.keys
        puts "", failed.empty? ? "All is well." : "Failed: #{failed.join(", ")}."
        failed.empty?
      end

      private

      def report(title)
        show(title, yield)
        true
      rescue Error, ArgumentError => e
        show(title, "FAILED: #{e.message}")
        false
      end

      def show(title, text) = puts(title.ljust(MARGIN) + text.b.gsub("\n", "\n#{" " * MARGIN}"))

      def gem = "#{VERSION}, on Ruby #{RUBY_VERSION} (#{RUBY_PLATFORM})"

      def driver
        return "none installed" unless Native.driver_installed

        Native.driver_release&.then { |release| "supports CUDA #{release.join(".")}" } || "installed, but not working"
      end

      def backend
        chosen = !ENV.fetch("CUDA_GRAPH_BACKEND", "").strip.empty?
        unchosen = CudaGraph.backend == :cuda ? "since a driver is installed" : "since no driver is installed"
        "#{CudaGraph.backend}, #{chosen ? "chosen by CUDA_GRAPH_BACKEND" : unchosen}"
      end

      def cards
        Device.list.map do |card|
          "#{card.index}: #{card.name}, compute capability #{card.compute_capability}, " \
            "#{card.sm_count || "unknown"} multiprocessors, #{card.total_memory >> 20} MiB"
        end.join("\n")
      end

      def targets = @targets ||= Libraries.targets

      # The simulator can use any compiler, whatever the driver.
      def newest_major = CudaGraph.backend == :cuda ? Libraries.driver_major : 13

      # The NVRTC for each architecture.
      def compilers = targets.to_h { |target| [target, Libraries.nvrtc(target, newest_major)] }

      def nvrtc
        found = compilers
        text = found.flat_map { |target, compiler| describe(compiler, target) }.uniq.join("\n")
        found.values.all?(&:target) ? text : raise(Error, text)
      rescue LibraryNotFoundError => e
        places = "Looked in:\n#{e.message}"
        raise e, "not found in a usable release; run `cuda_graph setup`. #{places}" if places.include?("is there but")

        "not found; saved graphs, PTX and cubins run without it. To compile, run `cuda_graph setup`. #{places}"
      end

      def describe(compiler, target)
        release = compiler.version.join(".")
        lack = "cannot compile for #{target}#{", so it compiles for #{compiler.target}" if compiler.target}"
        ["#{release}, #{compiler.file}", *("#{release} #{lack}; run `cuda_graph setup`" if compiler.target != target),
         *compiler.passed_over.map { |reason| "passed over: #{reason}" }]
      end

      def headers
        compilers.values.uniq(&:file).flat_map do |found|
          missing = found.missing_headers
          advice = "#{missing.join(", ")} not found; `cuda_graph setup` fetches them" if missing.any?
          [*found.include_folders, *advice]
        end.join("\n")
      rescue LibraryNotFoundError
        "not looked for, without NVRTC"
      end

      def cublas = only_for("gemm", "--cublas") { Libraries.cublas(targets) }

      def nccl = only_for("a Communicator", "--nccl") { Native.find_nccl.reverse.join(", ") }

      def only_for(user, option)
        yield
      rescue LibraryNotFoundError => e
        advice = "not found; only #{user} on a GPU needs it, and `cuda_graph setup #{option}` fetches it"
        CudaGraph.backend == :cuda ? "#{advice}. Looked in:\n#{e.message}" : advice
      end

      def curand
        advice = "not found; only curand_kernel.h needs it, and `cuda_graph setup --curand` fetches it"
        compilers.values.map { |found| Libraries.curand(found) || advice }.uniq.join("\n")
      rescue LibraryNotFoundError
        "not looked for, without NVRTC"
      end

      def nvcc
        found = targets.map { |target| describe_nvcc(Libraries.nvcc(target, newest_major), target) }
        [*found.uniq, Native.host_compiler&.then { |file| "with #{file}" } || Libraries::NO_HOST_COMPILER].join("\n")
      rescue LibraryNotFoundError => e
        ["not found; only compiler: :nvcc needs it, and `cuda_graph setup --nvcc` fetches it",
         *e.message.lines(chomp: true).grep(/is there but/).map(&:strip)].join("\n")
      end

      def describe_nvcc(nvcc, target)
        "#{nvcc.version.join(".")}, #{nvcc.file}#{", which cannot compile for #{target}" unless nvcc.target}"
      end

      def cache
        folder = Native.cache_folder&.to_s&.b
        return "off" unless folder

        writable?(folder) ? folder : "#{folder} is not writable, so nothing is kept"
      end

      # A folder that is not there yet would be made in the nearest one that is.
      def writable?(folder)
        folder = File.dirname(folder) until File.exist?(folder) || folder == File.dirname(folder)
        File.directory?(folder) && File.writable?(folder)
      end

      def replay
        kernel = program[:doctor]
        counts = Buffer.new(4, dtype: :int32)
        graph = Graph.capture { |stream| 2.times { stream.launch(kernel, counts, threads: 4) } }
        graph.instantiate.launch(times: 5)
        raise Error, "the replays gave #{counts.to_a}, not [10, 20, 30, 40]" unless counts.to_a == [10, 20, 30, 40]

        "captured 2 kernels, replayed them 5 times and got the right values"
      end

      def program
        CudaGraph.compile(KERNEL, name: "doctor.cu")
      rescue LibraryNotFoundError
        CudaGraph.load(PTX_FILE)
      end
    end
  end
end
