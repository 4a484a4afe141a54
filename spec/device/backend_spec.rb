# frozen_string_literal: true

RSpec.describe "Choosing a back end", :subprocess do
  let(:unchosen) { { "CUDA_GRAPH_BACKEND" => nil } }
  let(:first_use) do
    <<~RUBY
      require "cuda_graph"
      begin
        2.times { CudaGraph::Buffer.new(1) }
        puts CudaGraph.backend
      rescue CudaGraph::Error, ArgumentError => e
        puts "\#{e.class}: \#{e.message}"
      end
    RUBY
  end

  # Runs first use against a libcuda of our own making.
  def with_driver(source)
    Dir.mktmpdir do |folder|
      library = File.join(folder, "libcuda.so.1")
      if source
        Open3.capture2("cc", "-shared", "-xc", "-o", library, "-",
                       stdin_data: source)
      else
        File.write(library, "junk")
      end
      File.symlink(library, File.join(folder, "libcuda.so"))
      path = [folder, ENV.fetch("LD_LIBRARY_PATH", nil)].compact.join(":")
      output_of(first_use, prelude: false, env: unchosen.merge("LD_LIBRARY_PATH" => path))
    end
  end

  it "takes the GPU when none is chosen, in silence", :gpu do
    expect(run_script(first_use, prelude: false, env: unchosen)).to have_attributes(out: "cuda\n", err: "")
  end

  it "takes the simulator on a machine with no driver, and says so once" do
    default = output_of("require 'cuda_graph'; print CudaGraph.backend", prelude: false, env: unchosen)
    skip "this machine has an NVIDIA driver" if default == "cuda"
    expect(run_script(first_use, prelude: false, env: unchosen))
      .to have_attributes(out: "simulator\n", err: /\Acuda_graph: no NVIDIA driver[^\n]*\n\z/)
    expect(output_of(first_use, prelude: false,
                                env: { "CUDA_GRAPH_BACKEND" => "cuda" })).to match(/NoDeviceError.*libcuda/)
  end

  it "is silent when the simulator was chosen" do
    expect(run_script("require 'cuda_graph'; CudaGraph.backend = :simulator\n#{first_use}", prelude: false,
                                                                                            env: unchosen))
      .to have_attributes(out: "simulator\n", err: "")
  end

  {
    "cannot be loaded" => [nil, /NoDeviceError: .*could not be loaded/],
    "has no functions" => ["int other;", /NoDeviceError: .*no cuInit/],
    "is a stub" => ["int cuInit() { return 34; }", /NoDeviceError: .*stub/],
    "shows no device" => ["int cuInit() { return 100; }", /NoDeviceError: .*shows no device/],
    "fails" => ["int cuInit() { return 803; }", /CudaRuntimeError: .*803/],
    "is too old" => ["int cuInit() { return 0; } int cuDriverGetVersion(int* v) { *v = 12040; return 0; }",
                     /UnsupportedError: .*CUDA 12.4, but 12.8/]
  }.each do |trouble, (source, message)|
    it "raises, and does not fall back, when the driver #{trouble}" do
      expect(with_driver(source)).to match(message)
    end
  end

  it "names a bad setting" do
    expect(output_of(first_use, prelude: false,
                                env: { "CUDA_GRAPH_BACKEND" => "gpu" })).to match(/must be cuda or simulator/)
    env = { "CUDA_GRAPH_BACKEND" => "simulator", "CUDA_GRAPH_SIMULATE" => "h100" }
    expect(output_of(first_use, prelude: false, env:)).to match(/ArgumentError: CUDA_GRAPH_SIMULATE names "h100"/)
  end

  it "cannot be changed after first use" do
    ints(1)
    expect { CudaGraph.backend = (%i[cuda simulator] - [CudaGraph.backend]).first }
      .to raise_error(CudaGraph::InvalidOperationError, /already in use/)
  end
end
