# frozen_string_literal: true

RSpec.describe "The cuda_graph command" do
  include Images

  def exits(code) = have_attributes(exitstatus: code)

  it "shows its usage when asked, and for a command line that makes no sense" do
    expect(command("check", "--help")).to have_attributes(out: /\AUsage: /, status: exits(0))
    [[], %w[mend], %w[check k.cu], %w[check --arch sm_90], %w[check k.cu --arch h100], %w[setup now],
     %w[setup --arch h100]].each do |arguments|
      expect(command(*arguments)).to have_attributes(err: /\Acuda_graph: .*\n\nUsage: /, status: exits(2))
    end
  end

  describe "doctor" do
    it "reports on each part, and replays a graph" do
      outcome = command("doctor")
      expect(outcome).to have_attributes(err: "", status: exits(0))
      expect(outcome.out).to include(card.name, "back end    #{CudaGraph.backend}", Images::Nvrtc.file, "right values")
    end

    it "fails for one part, and still reports on the others" do
      outcome = command("doctor", env: { "CUDA_GRAPH_BACKEND" => "simulator", "CUDA_GRAPH_SIMULATE" => "h100" })
      expect(outcome).to have_attributes(out: /cards +FAILED: .*h100.*libnvrtc.*Failed: cards, replay/m,
                                         status: exits(1))
    end
  end

  describe "check" do
    # Starting a back end would fail.
    def check(*arguments) = command("check", *arguments, env: { "CUDA_GRAPH_BACKEND" => "none" })

    it "compiles for each card, and fails if any cannot run the source" do
      file("k.cu", "__global__ void total(int* x) {\n*x = __reduce_add_sync(~0u, VALUE); }")
      expect(check("k.cu", "--arch", "sm_86,sm_90a", "--", "-DVALUE=1"))
        .to have_attributes(out: /\Aok: k.cu: .*sm_86.*\(total\)\nok: .*sm_90a/, err: "", status: exits(0))
      expect(check("k.cu", "--arch=sm_75,sm_80", "--", "-DVALUE=1"))
        .to have_attributes(out: /sm_80/, err: /FAILED for sm_75.*k.cu\(2\)/m, status: exits(1))
    end

    it "takes host code with --nvcc", :nvcc do
      file("k.cu", "#{Images::ANSWER.sub("42", "VALUE")}\nint main() {}")
      expect(check(*%w[k.cu --arch sm_86 -- -DVALUE=1])).to have_attributes(err: /--nvcc/, status: exits(1))
      expect(check(*%w[k.cu --arch sm_86,sm_90a --nvcc -- -DVALUE=1]))
        .to have_attributes(out: /\Aok: k.cu: a cubin for sm_86.*\(answer\)\nok: .*sm_90a/, err: "", status: exits(0))
    end

    it "shows how to write a card or a driver that it cannot read" do
      expect(check(*%w[k.cu --arch 86])).to have_attributes(err: /--arch 86; write it like sm_86/, status: exits(2))
      expect(check(*%w[k.cu --arch sm_86 --driver 580])).to have_attributes(err: /--driver 580; write it like 12.8/)
    end

    it "judges images, and passes none that it could not check" do
      file("good.fatbin", fatbin(cubin("sm_80")))
      file("wrong.ptx", ptx("sm_90"))
      file("unknown.ptx", ptx("sm_80").sub(/^\.target.*/, ""))
      file("cut.cubin", cubin("sm_80").chop)
      outcome = check(*%w[wrong.ptx unknown.ptx cut.cubin missing.cu good.fatbin --arch sm_86])
      expect(outcome).to have_attributes(out: /\Aok: good.fatbin: a cubin for sm_80[^\n]*\n\z/, status: exits(1))
      expect(outcome.err.lines).to match([/sm_90.*-arch=sm_86/, /not checked/, /truncated/, /No such file/])
    end

    it "holds PTX to the driver that it is told of" do
      file("k.ptx", ptx("sm_80").sub(".version 8.7", ".version 8.8"))
      expect(%w[12.8 12.9].map { |driver| check("k.ptx", "--arch", "sm_90", "--driver", driver).status.exitstatus })
        .to eq([1, 0])
    end
  end
end
