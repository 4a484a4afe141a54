# frozen_string_literal: true

require "fileutils"
require "tmpdir"
require_relative "arguments"
require_relative "libraries"

module CudaGraph
  module CLI
    # Fetches what is missing, from NVIDIA's wheels, into a per-user folder that the gem searches.
    class Setup
      NVRTC = {
        13 => %w[nvidia-cuda-nvrtc==13.0.88 nvidia-cuda-runtime==13.0.96 nvidia-cuda-crt==13.0.88
                 nvidia-cuda-cccl==13.0.85],
        12 => %w[nvidia-cuda-nvrtc-cu12==12.8.93 nvidia-cuda-runtime-cu12==12.8.90 nvidia-cuda-nvcc-cu12==12.8.93
                 nvidia-cuda-cccl-cu12==12.8.90]
      }.freeze
      CUBLAS = { 13 => %w[nvidia-cublas==13.1.0.3], 12 => %w[nvidia-cublas-cu12==12.8.4.1] }.freeze
      NCCL = { 13 => %w[nvidia-nccl-cu13==2.28.9], 12 => %w[nvidia-nccl-cu12==2.28.9] }.freeze
      CURAND = { 13 => %w[nvidia-curand==10.4.0.35], 12 => %w[nvidia-curand-cu12==10.3.9.90] }.freeze
      # CUDA 12's wheel of that name holds only the assembler.
      NVCC = ["nvidia-cuda-nvcc==13.0.88", "nvidia-nvvm==13.0.88", *NVRTC[13].drop(1)].freeze
      # What the gem looks for, to tell that a package is installed.
      LANDMARK = %r{/lib(nvrtc|cublas|nccl)\.so|/bin/nvcc\z|/curand_kernel\.h\z}
      PIP = %w[python3 -m pip].freeze
      # The user's rules for where Python packages go do not apply: these go into no Python environment.
      PIP_SETTINGS = { "PIP_ROOT_USER_ACTION" => "ignore", "PIP_USER" => "0", "PIP_REQUIRE_VIRTUALENV" => "0",
                       "PIP_REQUIRE_VENV" => nil, "PIP_PREFIX" => nil, "PIP_ROOT" => nil }.freeze

      def initialize(arguments)
        @extras = []
        @targets = []
        surplus = parser.parse(arguments)
        raise OptionParser::InvalidArgument, surplus.join(" ") unless surplus.empty?
      end

      def run
        Backend.quiet = true
        targets = @targets.empty? ? Libraries.targets : @targets
        targets.each { |target| provide_nvrtc(targets.one? ? "NVRTC" : "NVRTC for #{target}", target) }
        @extras.each { |extra| send(:"provide_#{extra}", targets) }
        true
      end

      private

      def parser
        OptionParser.new do |parser|
          parser.on("--arch LIST") { |list| @targets |= Arguments.architectures(list) }
          %w[cublas curand nccl nvcc].each { |extra| parser.on("--#{extra}") { @extras |= [extra] } }
        end
      end

      def provide_nvrtc(name, target)
        present = found { Libraries.nvrtc(target) }
        # Headers must be of the same major version as the NVRTC that lacks them.
        major = present&.target == target ? present.version.first : Libraries.cuda_major([target])
        provide(name, NVRTC.fetch(major)) { ready?(target, major) }
        nearest = Libraries.nvrtc(target).target
        puts "It does not know #{target}, so it compiles for #{nearest}." unless nearest == target
      end

      def provide_cublas(targets)
        provide("cuBLAS", CUBLAS.fetch(Libraries.cuda_major(targets))) { Libraries.cublas(targets) }
      end

      def provide_nccl(targets) = provide("NCCL", NCCL.fetch(Libraries.cuda_major(targets))) { Native.find_nccl }

      def provide_curand(targets)
        targets.uniq { |target| Libraries.nvrtc(target).file }.each do |target|
          provide("cuRAND", CURAND.fetch(Libraries.nvrtc(target).version.first)) do
            Libraries.curand(Libraries.nvrtc(target))
          end
        end
      end

      def provide_nvcc(targets)
        is_ready = -> { targets.all? { |target| Libraries.nvcc(target).target } }
        unless Libraries.cuda_major(targets) == 13 || found(&is_ready)
          raise LibraryNotFoundError, "the driver or the card needs CUDA 12, and NVIDIA has no wheel of its nvcc; " \
                                      "install a toolkit of 12.3 or later, and set CUDA_HOME to it"
        end

        provide("nvcc", NVCC, &is_ready)
        raise LibraryNotFoundError, Libraries::NO_HOST_COMPILER unless Native.host_compiler
      end

      # One that knows only an earlier card will do once the wheel has turned out to be no better.
      def ready?(target, major)
        nvrtc = Libraries.nvrtc(target)
        return false unless nvrtc.target && nvrtc.missing_headers.empty?

        nvrtc.target == target || Dir.glob("nvidia/*/lib/libnvrtc.so.#{major}", base: folder).any?
      end

      def found
        yield
      rescue LibraryNotFoundError
        nil
      end

      def provide(name, wheels, &is_ready)
        return puts "#{name} is already installed." if found(&is_ready)

        puts "Installing #{wheels.join(", ")} into #{folder}"
        $stdout.flush
        FileUtils.mkdir_p(folder)
        Dir.mktmpdir("download", folder) { |staging| install(download(name, wheels, staging)) }
        return if found(&is_ready)

        raise LibraryNotFoundError, "#{name} was installed into #{folder} but is not usable; run `cuda_graph doctor`"
      end

      def folder
        Native.library_folder&.to_s&.b || raise(Error, "there is nowhere to install to; set HOME or XDG_DATA_HOME")
      end

      # pip knows the user's package index, proxy and certificates.
      def download(name, wheels, staging)
        unless system(*PIP, "--version", out: File::NULL, err: File::NULL)
          raise LibraryNotFoundError,
                "fetching #{name} needs pip; on Debian or Ubuntu, run: sudo apt-get install python3-pip"
        end

        options = ["--quiet", "--no-deps", "--no-compile", "--only-binary=:all:", "--target", staging]
        fetched = system(PIP_SETTINGS, *PIP, "install", *options, *wheels)
        fetched ? staging : raise(LibraryNotFoundError, "pip could not fetch #{name}; see above")
      end

      # CUDA 13's wheels share one folder, so they are merged a file at a time. The landmark goes last, so that an
      # interrupted run is taken up again.
      def install(staging)
        files = Dir.glob("nvidia/**/*", base: staging).reject { |path| File.directory?(File.join(staging, path)) }
        files.partition { |path| !path.match?(LANDMARK) }.flatten.each do |path|
          FileUtils.mkdir_p(File.dirname(File.join(folder, path)))
          File.rename(File.join(staging, path), File.join(folder, path))
        end
      end
    end
  end
end
