# frozen_string_literal: true

RSpec.describe "The preflight" do
  include Images

  # No card runs both, so there is always one that this card cannot.
  let(:foreign) { card.compute_capability == "10.0" ? "sm_90a" : "sm_100a" }

  def refusal(target)
    raise_error(CudaGraph::ArchitectureError) do |error|
      expect(error).to have_attributes(target:, compute_capability: card.compute_capability, device_name: card.name)
      expect(error.message).to include(*target.split(", "), card.name, card.compute_capability, own_target)
    end
  end

  it "reports on source, which is compiled for the card" do
    preflight = CudaGraph.compile(Images::ANSWER, name: "life.cu").preflight
    expect(preflight).to have_attributes(checked?: true, target: own_target,
                                         compute_capability: card.compute_capability)
    expect(preflight.to_s).to include("life.cu", own_target, card.name)
  end

  %w[sm_75 sm_80 sm_89 sm_90 sm_90a sm_100 sm_100a sm_100f sm_120].product(%i[ptx cubin]).each do |target, image|
    it "reads the target of real #{image} for #{target}, and runs or refuses it by the rule" do
      path = file("k.#{image}", public_send(image, target))
      if CudaGraph::Arch.compatible?(target, card.compute_capability, image:)
        program = CudaGraph.load(path)
        expect(program.preflight).to have_attributes(checked?: true, target:)
        expect(answer_of(program)).to eq(42) if image == :ptx || CudaGraph.backend == :cuda
      else
        expect { CudaGraph.load(path) }.to refusal(target)
      end
    end
  end

  it "refuses a fatbin with nothing for the card, and lists what it has" do
    skip "its cubin is for this card" if card.compute_capability_major == 7
    path = file("k.fatbin", fatbin(ptx(foreign), cubin("sm_75")))
    expect { CudaGraph.load(path) }.to refusal("sm_75, #{foreign}")
  end

  it "refuses source whose options name another card" do
    expect { CudaGraph.compile(Images::ANSWER, options: ["-arch=#{foreign}"]) }.to refusal(foreign)
  end

  it "runs the PTX of source whose options name an earlier card" do
    expect(answer_of(CudaGraph.compile(Images::ANSWER, options: ["-arch=sm_75"]))).to eq(42)
  end

  it "judges PTX before parsing it, and is not misled by a comment" do
    text = "// .target sm_75\n.version 8.7 /* .target sm_75 */\n.target texmode_unified, #{foreign}\n.new_thing #"
    expect { CudaGraph.load(file("k.ptx", text)) }.to refusal(foreign)
  end

  it "refuses PTX that is newer than the driver, and names both versions" do
    path = file("k.ptx", ptx("sm_75").sub(".version 8.7", ".version 99.1"))
    expect { CudaGraph.load(path) }.to refusal("sm_75")
    expect { CudaGraph.load(path) }.to raise_error(/PTX 99\.1.*CUDA 1\d\.\d+, which reads PTX up to \d\.\d/)
  end

  it "works on a thread that has never used the device" do
    path = file("k.cubin", cubin(foreign))
    elsewhere { expect { CudaGraph.load(path) }.to refusal(foreign) }
  end

  describe "of an image with no readable target" do
    let(:images) do
      { "none.ptx" => ptx("sm_75").sub(/^\.target.*/, ""), "odd.ptx" => ptx("sm_75").sub("sm_75", "sm_next"),
        "k.cubin" => cubin(own_target).dup.tap { |bytes| bytes.setbyte(8, 99) } }
    end

    it "warns, and never says that it was checked", :simulator do
      images.each do |name, bytes|
        program = nil
        expect { program = CudaGraph.load(file(name, bytes)) }.to output(/#{name}.*no readable target/).to_stderr
        expect(program.preflight).to have_attributes(checked?: false, target: nil, to_s: /not checked/)
      end
    end

    it "warns before the driver has its say", :gpu do
      expect { CudaGraph.load(file("k.ptx", images["none.ptx"])) }
        .to raise_error(CudaGraph::CompileError, /driver refused/).and output(/no readable target/).to_stderr
    end
  end

  describe "with sm_count:" do
    let(:path) { file("k.cu", Images::ANSWER) }

    it "is silent when the card has that many" do
      expect { CudaGraph.load(path, sm_count: card.sm_count) }.not_to output.to_stderr
    end

    it "warns with both numbers and carries on" do
      expect { expect(answer_of(CudaGraph.load(path, sm_count: 3))).to eq(42) }
        .to output(/tuned for 3 multiprocessors, but .* has #{card.sm_count};/).to_stderr
    end

    it "refuses what is not a count" do
      expect { CudaGraph.load(path, sm_count: "132") }.to raise_error(TypeError, /sm_count:/)
      expect { CudaGraph.load(path, sm_count: 0) }.to raise_error(ArgumentError, /sm_count:/)
    end
  end

  it "gives the verdict for each card in CUDA_GRAPH_SIMULATE" do
    env = { "CUDA_GRAPH_BACKEND" => "simulator", "CUDA_GRAPH_SIMULATE" => "sm_86,sm_100,sm_75" }
    expect(output_of(<<~RUBY, prelude: false, env:)).to eq("sm_80\nrefused on 10.0\nrefused on 7.5\n")
      require "cuda_graph"
      3.times do |device|
        puts CudaGraph.load(#{file("k.cubin", cubin("sm_80")).inspect}, device:).preflight.target
      rescue CudaGraph::ArchitectureError => e
        puts "refused on \#{e.compute_capability}"
      end
    RUBY
  end

  it "keeps the cubins of Tegra chips and of desktop cards apart" do
    file("orin.cubin", cubin("sm_87"))
    file("desktop.cubin", cubin("sm_80"))
    file("both.fatbin", fatbin(cubin("sm_86"), cubin("sm_87")))
    outcome = command(*%w[check orin.cubin desktop.cubin both.fatbin --arch sm_87,sm_89])
    expect(outcome.out.scan(/(\w+)\.\w+: a cubin for (sm_\d+)/))
      .to eq([%w[orin sm_87], %w[desktop sm_80], %w[both sm_87], %w[both sm_86]])
    expect(outcome.err.lines).to match([/sm_89: orin.cubin .* only on the Tegra chips of 8.7/,
                                        /sm_87: desktop.cubin .* A Tegra chip runs no cubin but its own/])
  end

  describe "on a driver for CUDA 12.8 that cannot count multiprocessors, and makes no context" do
    let(:driver) { <<~C }
      int cuInit() { return 0; }
      int cuDriverGetVersion(int* version) { *version = 12080; return 0; }
      int cuDeviceGetCount(int* count) { *count = 1; return 0; }
      int cuDeviceGet(int* device, int ordinal) { *device = ordinal; return 0; }
      int cuDeviceGetName(char* name) { __builtin_memcpy(name, "Mock", 5); return 0; }
      int cuDeviceTotalMem_v2(long* bytes) { *bytes = 1 << 30; return 0; }
      int cuDeviceGetAttribute(int* value, int which) { *value = which == 75 ? 8 : 6; return which == 16; }
      int cuDevicePrimaryCtxRetain() { return 46; }
    C

    it "refuses by itself, and for what passes warns of the count and goes on to the driver" do
      Open3.capture2("cc", "-shared", "-xc", "-o", "#{folder}/libcuda.so.1", "-", stdin_data: driver)
      File.symlink("#{folder}/libcuda.so.1", "#{folder}/libcuda.so")
      paths = [file("a.cubin", cubin("sm_90")), file("b.ptx", ptx("sm_75").sub(".version 8.7", ".version 8.8")),
               file("c.ptx", ptx("sm_75"))]
      env = { "CUDA_GRAPH_BACKEND" => "cuda",
              "LD_LIBRARY_PATH" => [folder, *ENV.fetch("LD_LIBRARY_PATH", nil)].join(":") }
      outcome = run_script(<<~RUBY, prelude: false, env:)
        require "cuda_graph"
        #{paths}.each { |path| CudaGraph.load(path, sm_count: 82) rescue puts "\#{$!.class}: \#{$!.message}" }
      RUBY
      expect(outcome.out.lines).to match([/ArchitectureError.*Mock, of compute capability 8.6.*sm_90/,
                                          /ArchitectureError.*PTX 8.8.*CUDA 12.8, which reads PTX up to 8.7/,
                                          /CudaRuntimeError.*cuDevicePrimaryCtxRetain/])
      expect(outcome.err)
        .to match(/\A[^\n]*c.ptx was tuned for 82 multiprocessors, but the count of Mock cannot be read/)
    end
  end
end
