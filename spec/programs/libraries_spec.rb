# frozen_string_literal: true

require "tempfile"

RSpec.describe "Finding NVIDIA's libraries" do
  include Images

  # One library stands in for NVRTC and cuBLAS. It can be found and asked its release, and compiles nothing. Like the
  # real one, it knows Volta before 13 and Blackwell from 12.8.
  def self.mock(major, minor)
    cards = [*(70 if major < 13), 75, 87, 90, *([100, 120] if major > 12 || minor >= 8)]
    names = %w[CreateProgram DestroyProgram CompileProgram GetProgramLogSize GetProgramLog GetPTXSize GetPTX
               GetCUBINSize GetCUBIN AddNameExpression GetLoweredName]
    library(<<~C)
      int nvrtcVersion(int* major, int* minor) { *major = #{major}; *minor = #{minor}; return 0; }
      int nvrtcGetNumSupportedArchs(int* count) { *count = #{cards.size}; return 0; }
      int nvrtcGetSupportedArchs(int* all) { #{cards.map { |card| "*all++ = #{card};" }.join} return 0; }
      const char* nvrtcGetErrorString() { return "the mock of #{major}.#{minor}"; }
      int cublasCreate_v2() { return 1; }
      #{names.map { |name| "int nvrtc#{name}() { return 1; }" }.join}
    C
  end

  def self.library(source)
    (metadata[:libraries] ||= {})[source] ||= Tempfile.create do |output|
      Open3.capture2("cc", "-shared", "-fPIC", "-xc", "-o", output.path, "-", stdin_data: source)
      File.binread(output.path)
    end
  end

  let(:bare) do
    unset = %w[CUDA_HOME CUDA_PATH CONDA_PREFIX VIRTUAL_ENV PYTHONPATH PYTHONUSERBASE XDG_DATA_HOME]
    { "HOME" => folder, "PATH" => "#{folder}/bin", "CUDA_GRAPH_BACKEND" => "simulator", **unset.product([nil]).to_h }
  end

  def install(path, major, minor = 77) = file(path, self.class.mock(major, minor))

  def install_nvcc(path, release, cards = %w[sm_75 sm_90])
    script = %(#!/bin/sh\n[ "$1" = --version ] && echo "release #{release}, V1" || printf '%s\\n' #{cards.join(" ")})
    file(path, script).tap { |nvcc| File.chmod(0o755, nvcc) }
  end

  def install_nccl(path, version)
    names = %w[GetErrorString GetLastError GetUniqueId CommInitRankConfig CommGetAsyncError CommAbort CommDestroy
               GroupStart GroupEnd AllReduce Broadcast AllGather ReduceScatter Send Recv]
    file(path, self.class.library(<<~C))
      int ncclGetVersion(int* version) { *version = #{version}; return 0; }
      #{names.map { |name| "int nccl#{name}() { return 1; }" }.join}
    C
  end

  def needs_no_nvcc = File.exist?("/usr/local/cuda/bin/nvcc") && skip("this machine has nvcc where the gem looks")

  def on_loader_path(*names) = { "LD_LIBRARY_PATH" => names.map { |name| "#{folder}/#{name}" }.join(":") }

  # A mock's error names it, which shows which one was asked to compile.
  def compile_error(env, options = [])
    output_of(<<~RUBY, prelude: false, env: isolated("PATH" => ENV.fetch("PATH"), **env))
      require "cuda_graph"
      CudaGraph::Device.list.each do |device|
        CudaGraph.compile("", device:, options: #{options}) rescue puts "\#{$!.class}: \#{$!.message.tr("\n", " ")}"
      end
    RUBY
  end

  # Ruby itself may need some of the loader's path.
  def isolated(env = {})
    paths = ENV.fetch("LD_LIBRARY_PATH", "").split(":")
    needed = paths.select { |path| Dir.glob("lib{nvrtc,cublas}.*", base: path).empty? }
    bare.merge(env, "LD_LIBRARY_PATH" => [*env["LD_LIBRARY_PATH"], *needed].join(":"))
  end

  def doctor(env = {}) = command("doctor", env: isolated(env)).out

  def needs_bare_machine
    known = self.class.metadata
    known[:bare] = doctor.scan(/^(NVRTC|cuBLAS) +(FAILED: )?not found/).size == 2 unless known.key?(:bare)
    skip "this machine has the libraries where the gem always looks" unless known[:bare]
  end

  describe "for a fused kernel" do
    def fusing(env)
      path = file("k.ptx", ptx("sm_75", "__global__ void k(int* x) { *x = *x * 10 + 7; }"))
      env = isolated("PATH" => ENV.fetch("PATH"), "CUDA_GRAPH_CACHE" => folder, **env)
      output_of(<<~RUBY, prelude: false, env:)
        require "cuda_graph"
        k, x = CudaGraph.load(#{path.inspect})[:k], CudaGraph::Buffer.new(1, dtype: :int32)
        graph = CudaGraph::Graph.capture { 2.times { k.launch(x, threads: 1) } }.instantiate(optimize: true).run.optimized_graph
        print x[0], " from ", graph.kernel_count, ": ", graph.reasons.first.fusion_objection
      RUBY
    end

    it "does without NVRTC" do
      needs_bare_machine
      expect(fusing({})).to eq("77 from 1: ")
    end

    it "leaves the graph unfused if it does not assemble" do
      install("mock/libnvrtc.so.13", 13)
      expect(fusing(on_loader_path("mock"))).to match(/\A77 from 2: their fused kernel did not load.*the mock of 13/)
    end
  end

  it "lets doctor pass a machine that has no NVRTC" do
    needs_bare_machine
    expect(command("doctor", env: isolated))
      .to have_attributes(out: /NVRTC +not found; saved graphs.*right values.*All is well/m, status: be_success)
  end

  it "says that NVRTC is needed for the registers of a kernel that is only PTX" do
    needs_bare_machine
    source = "CudaGraph.load(#{file("k.ptx", ptx("sm_75")).inspect})[:answer].registers rescue puts $!.inspect"
    expect(output_of(%(require "cuda_graph"; #{source}), prelude: false, env: isolated("PATH" => ENV.fetch("PATH"))))
      .to match(/LibraryNotFoundError.*k.ptx is only PTX, which must be assembled.*cuda_graph setup/m)
  end

  {
    "CUDA_HOME" => [13, "toolkit/lib64", { "CUDA_HOME" => "toolkit" }],
    "CUDA_PATH" => [12, "toolkit/lib", { "CUDA_PATH" => "toolkit" }],
    "the loader's path" => [13, "some", { "LD_LIBRARY_PATH" => "some" }],
    "a conda prefix" => [12, "env/lib", { "CONDA_PREFIX" => "env" }],
    "a virtualenv" => [13, "env/lib/python3.12/site-packages/nvidia/cu13/lib", { "VIRTUAL_ENV" => "env" }],
    "pip's user folder" => [12, ".local/lib/python3.9/site-packages/nvidia/%s/lib", {}],
    "PYTHONPATH" => [13, "target/nvidia/cu13/lib", { "PYTHONPATH" => "target" }],
    "the gem's folder" => [12, ".local/share/cuda_graph/nvidia/%s/lib", {}]
  }.each do |place, (major, path, env)|
    it "finds CUDA #{major}'s in #{place}" do
      needs_bare_machine unless env.keys.any?(/CUDA_|LD_/)
      nvrtc = install("#{path.sub("%s", "cuda_nvrtc")}/libnvrtc.so.#{major}", major)
      cublas = install("#{path.sub("%s", "cublas")}/libcublas.so.#{major}", major)
      expect(doctor(env.transform_values { |name| "#{folder}/#{name}" }))
        .to include("NVRTC       #{major}.77, #{nvrtc}", "cuBLAS      #{cublas}")
    end
  end

  it "takes the headers beside NVRTC, then the gem's own for what they lack" do
    install("toolkit/lib/libnvrtc.so.13", 13)
    own = ".local/share/cuda_graph/nvidia/cu13/include"
    ["toolkit/include/cuda_fp16.h", "#{own}/cccl/cub/version.cuh"].each { |header| file(header, "") }
    expect(doctor("CUDA_HOME" => "#{folder}/toolkit")[/^headers(.*)^cuBLAS/m, 1].strip.split(/\n +/))
      .to match([*["toolkit/include", "#{own}/cccl", own].map { |path| "#{folder}/#{path}" },
                 start_with("cooperative_groups.h, crt/host_defines.h not found")])
  end

  it "says where it looked, what was wrong there, and what to run" do
    needs_bare_machine
    file("toolkit/lib64/libnvrtc.so.13", "junk")
    env = isolated("CUDA_HOME" => "#{folder}/toolkit", "PATH" => ENV.fetch("PATH"))
    expect(run_script("", env:).err)
      .to include("LibraryNotFoundError", "cuda_graph setup", "loader's path", "CONDA_PREFIX, which is not set",
                  "toolkit/lib64 (libnvrtc.so.13 is there but does not load",
                  "#{folder}/.local/share/cuda_graph/nvidia/cu13/lib")
  end

  describe "a release before 12.3" do
    let(:old) { { "CUDA_HOME" => "#{folder}/old" } }

    before { install("old/lib64/libnvrtc.so.12", 12, 2) }

    it "is passed over for a later one, and doctor says so" do
      needs_bare_machine
      later = install("later/libnvrtc.so.12", 12, 3)
      env = old.merge(on_loader_path("later"))
      expect(doctor(env)).to match(%r{^NVRTC +12.3, #{later}\n +passed over: #{folder}/old/.* 12.2, which is too old})
      expect(compile_error(env)).to include("the mock of 12.3")
    end

    it "does not hide a later one on the loader's path" do
      needs_bare_machine
      install("later/libnvrtc.so.12", 12, 3)
      expect(compile_error(on_loader_path("old/lib64", "later"))).to include("the mock of 12.3")
    end

    it "is named in the error when there is no other" do
      needs_bare_machine
      reason = "libnvrtc.so.12 is there but is release 12.2, which is too old: 12.3 or later is needed"
      expect(doctor(old)).to include(reason, "right values", "Failed: NVRTC.")
      expect(compile_error(old)).to include("LibraryNotFoundError", "cuda_graph setup", reason)
    end
  end

  describe "the NVRTC for a card" do
    def cards(list) = { "CUDA_GRAPH_SIMULATE" => list, "CUDA_HOME" => "#{folder}/first", **on_loader_path("second") }

    it "is the first that knows it, so that Volta passes over 13" do
      first = install("first/lib/libnvrtc.so.13", 13, 0)
      second = install("second/libnvrtc.so.12", 12, 8)
      expect(compile_error(cards("sm_90,sm_70,sm_75")).scan(/mock of (\S+)/).flatten).to eq(%w[13.0 12.8 13.0])
      expect(doctor(cards("sm_90,sm_70")))
        .to match(/13.0, #{first}\n +12.8, #{second}\n +passed over: #{first} .* cannot compile for sm_70$/)
    end

    it "is one that knows it rather than an earlier card, and knows what the options ask for" do
      install("first/lib/libnvrtc.so.12", 12, 4)
      install("second/libnvrtc.so.13", 13, 0)
      expect(compile_error(cards("sm_90,sm_120")).scan(/mock of (\S+)/).flatten).to eq(%w[12.4 13.0])
      expect(compile_error(cards("sm_90"), ["-arch=sm_100f"])).to include("mock of 13.0")
    end

    it "compiles for the latest desktop card before it, if none knows it" do
      needs_bare_machine
      install("first/lib/libnvrtc.so.13", 13, 0)
      expect(doctor(cards("sm_89"))).to include("13.0 cannot compile for sm_89, so it compiles for sm_75")
    end

    it "is said to be missing, with what to run, if all begin after it" do
      needs_bare_machine
      install("first/lib/libnvrtc.so.13", 13, 0)
      expect(doctor(cards("sm_70"))).to include("13.0 cannot compile for sm_70; run", "Failed: NVRTC, replay.")
      expect(compile_error(cards("sm_70"))).to match(/ArchitectureError.*13.0 begins at sm_75.*setup --arch sm_70/)
    end

    it "comes with a cuBLAS that supports the card" do
      install("first/lib/libcublas.so.13", 13)
      second = install("second/libcublas.so.12", 12)
      expect(doctor(cards("sm_70"))).to include("cuBLAS      #{second}")
    end
  end

  describe "nvcc" do
    it "is the first that is new enough, knows the card, and can run from where it is" do
      install_nvcc("old/bin/nvcc", "12.2")
      install_nvcc("$odd/bin/nvcc", "13.0")
      install_nvcc("bin/nvcc", "12.4")
      later = install_nvcc("env/bin/nvcc", "13.1", %w[sm_90 sm_121])
      env = { "CUDA_HOME" => "#{folder}/old", "CUDA_PATH" => "#{folder}/$odd", "CONDA_PREFIX" => "#{folder}/env" }
      expect(doctor("CUDA_GRAPH_SIMULATE" => "sm_90,sm_121", **env))
        .to match(%r{^nvcc +12.4, #{folder}/bin/nvcc\n +13.1, #{later}\n +nvcc needs g\+\+})
    end

    it "is said to be missing, with what was wrong and what to run" do
      needs_no_nvcc
      install_nvcc("bin/nvcc", "12.2")
      file("k.cu", "")
      expect(command(*%w[check k.cu --arch sm_90 --nvcc], env: isolated).err)
        .to include("cuda_graph setup --nvcc", "12.2, which is too old", "CUDA_HOME, which is not set")
    end
  end

  describe "a toolkit's stubs" do
    it "do not hide NVRTC or cuBLAS, whether in their folder or copied from it" do
      stub = self.class.library('char* nvrtcVersion() { return "You are running using the stub version of nvrtc"; }')
      real = %w[nvrtc cublas].map do |name|
        install("toolkit/stubs/lib#{name}.so.13", 13, 1)
        file("copied/lib#{name}.so.13", stub)
        install("real/lib#{name}.so.13", 13)
      end
      expect(doctor(on_loader_path("toolkit/stubs", "copied", "real")))
        .to include("13.77, #{real.first}", "cuBLAS      #{real.last}", "stubs/libnvrtc.so.13 is a stub",
                    "copied/libnvrtc.so.13 is a stub")
    end

    %w[toolkit/stubs copied].each do |place|
      it "do not hide the driver when they are in #{place}" do
        stub = self.class.library("int cuInit() { return 34; } int cuDriverGetVersion() { return 34; }")
        real = self.class.library(<<~C)
          int cuInit() { return 100; }
          int cuDriverGetVersion(int* version) { *version = 12990; return 0; }
        C
        { place => stub, "real" => real }.each do |name, library|
          File.symlink(file("#{name}/libcuda.so.1", library), "#{folder}/#{name}/libcuda.so")
        end
        expect(doctor("CUDA_GRAPH_BACKEND" => "cuda", **on_loader_path(place, "real")))
          .to include("supports CUDA 12.99", "the NVIDIA driver shows no device")
      end
    end
  end

  describe "cuda_graph setup" do
    # Stands in for pip, and unpacks the folder that is named after the first wheel.
    def pip(status = 0)
      File.chmod(0o755, file("bin/python3", <<~RUBY))
        #!#{RbConfig.ruby} --disable-gems
        require "fileutils"
        target, wheel = ARGV.drop_while { |argument| argument != "--target" }.drop(1)
        exit unless target
        abort "Could not find an activated virtualenv (required)." if ENV["PIP_REQUIRE_VIRTUALENV"] == "true"
        FileUtils.cp_r("#{folder}/wheels/\#{wheel[/(nvrtc|cublas|curand|nvcc|nccl)(-cu12)?/]}/nvidia", target)
        exit #{status}
      RUBY
    end

    def setup(*options, env: {}) = command("setup", *options, env: isolated(env))

    before do
      needs_bare_machine
      %w[nvrtc cublas].each { |name| install("wheels/#{name}/nvidia/cu13/lib/lib#{name}.so.13", 13) }
      install("wheels/nvrtc-cu12/nvidia/cuda_nvrtc/lib/libnvrtc.so.12", 12, 8)
      install("wheels/cublas-cu12/nvidia/cublas/lib/libcublas.so.12", 12, 8)
      %w[cuda_fp16.h cooperative_groups.h crt/host_defines.h cccl/cub/version.cuh]
        .product(%w[wheels/nvrtc/nvidia/cu13 wheels/nvrtc-cu12/nvidia/cuda_runtime toolkit])
        .each { |header, place| file("#{place}/include/#{header}", "") }
    end

    it "installs NVRTC, then cuBLAS beside it, each once" do
      pip
      expect(setup).to have_attributes(out: /\AInstalling nvidia-cuda-nvrtc[^\n]*\n\z/, status: be_success)
      expect(setup("--cublas").out).to match(/\ANVRTC is already installed.\nInstalling nvidia-cublas/)
      expect(setup("--cublas").out).to eq("NVRTC is already installed.\ncuBLAS is already installed.\n")
    end

    it "installs NCCL once, in place of one that is too old, and doctor shows it" do
      pip
      env = { "CUDA_HOME" => "#{folder}/toolkit" }
      install_nccl("toolkit/lib/libnccl.so.2", 22_105)
      install_nccl("wheels/nccl/nvidia/nccl/lib/libnccl.so.2", 22_809)
      skip "this machine has NCCL where the gem looks" unless doctor(env).match?(/^NCCL +not found.*setup --nccl/)

      expect(Array.new(2) { setup("--nccl", env:).out })
        .to match([/\nInstalling nvidia-nccl-cu13/, /\nNCCL is already installed.\n\z/])
      expect(doctor(env)).to match(%r{^NCCL +2\.28\.9, .*/cuda_graph/nvidia/nccl/lib/libnccl\.so\.2$})
    end

    it "installs nvcc and cuRAND, each once, and says that nvcc needs g++" do
      needs_no_nvcc
      pip
      install_nvcc("wheels/nvcc/nvidia/cu13/bin/nvcc", "13.0")
      file("wheels/curand/nvidia/cu13/include/curand_kernel.h", "")
      expect(setup("--curand", "--nvcc"))
        .to have_attributes(out: /\nInstalling nvidia-curand.*\nInstalling nvidia-cuda-nvcc/, err: /needs g\+\+/)
      file("bin/g++", "")
      expect(setup("--curand", "--nvcc"))
        .to have_attributes(out: /\A(\w+ is already installed.\n){3}\z/, status: be_success)
    end

    it "installs cuRAND for a toolkit that lacks it, in the release of its NVRTC" do
      pip
      install("toolkit/lib/libnvrtc.so.12", 12, 4)
      file("wheels/curand-cu12/nvidia/curand/include/curand_kernel.h", "")
      expect(setup("--curand", env: { "CUDA_HOME" => "#{folder}/toolkit" }))
        .to have_attributes(out: /installed.\nInstalling nvidia-curand-cu12/, status: be_success)
    end

    it "says that nvcc for Volta must come from a toolkit" do
      pip
      expect(setup("--nvcc", "--arch", "sm_70").err).to include("no wheel of its nvcc", "CUDA_HOME")
    end

    it "installs where pip is told to require a virtualenv, into a folder whose name is not text" do
      pip
      env = { "PIP_REQUIRE_VIRTUALENV" => "true", "XDG_DATA_HOME" => "#{folder}/donn\xE9es", "LC_ALL" => "C.UTF-8" }
      expect(setup(env:)).to have_attributes(err: "", status: be_success)
      expect(File).to exist("#{folder}/donn\xE9es/cuda_graph/nvidia/cu13/lib/libnvrtc.so.13")
    end

    it "fetches one when the toolkit's is too old, or does not know the card" do
      pip
      toolkit = { "CUDA_HOME" => "#{folder}/toolkit" }
      outputs = [[2, "sm_90"], [4, "sm_90"], [4, "sm_120"]].map do |minor, card|
        FileUtils.rm_rf("#{folder}/.local")
        install("toolkit/lib/libnvrtc.so.12", 12, minor)
        setup("--arch", card, env: toolkit).out
      end
      expect(outputs).to match([/\AInstalling/, /already installed/, /\AInstalling/])
    end

    it "fetches CUDA 12's for Volta, whether that card is here or is named" do
      pip
      expect(setup("--cublas", env: { "CUDA_GRAPH_SIMULATE" => "sm_70" }))
        .to have_attributes(out: /\AInstalling nvidia-cuda-nvrtc-cu12.*\nInstalling nvidia-cublas-cu12/,
                            status: be_success)
      FileUtils.rm_rf("#{folder}/.local")
      expect(setup("--arch", "sm_70,sm_90").out)
        .to match(/\AInstalling nvidia-cuda-nvrtc-cu12.*\nNVRTC for sm_90 is already installed.\n\z/)
    end

    it "fetches once for a card that no release knows, and says what it will compile for" do
      pip
      note = "It does not know sm_130, so it compiles for sm_120.\n"
      expect(Array.new(2) { setup("--arch", "sm_130").out })
        .to match([start_with("Installing").and(end_with(note)), "NVRTC is already installed.\n#{note}"])
    end

    it "leaves nothing behind when pip is missing or fails" do
      expect(setup).to have_attributes(err: /needs pip/, status: have_attributes(exitstatus: 1))
      pip(1)
      expect(setup).to have_attributes(err: /pip could not fetch NVRTC/, status: have_attributes(exitstatus: 1))
      expect(Dir.children("#{folder}/.local/share/cuda_graph")).to eq([])
    end
  end
end
