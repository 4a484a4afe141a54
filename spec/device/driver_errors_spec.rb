# frozen_string_literal: true

RSpec.describe "A driver in trouble", :subprocess do
  # Builds a libcuda that has every function that the gem's source names.
  def self.build(folder, without: nil)
    source = File.read(File.join(Processes::SUPPORT, "fake_driver.c"))
    named = Dir["#{Helpers::ROOT}/ext/cuda/src/**/*.rs"].flat_map { File.binread(_1).scan(/\b(cu[A-Z]\w+)\(/) }
    others = named.flatten.uniq - source.scan(/^int (cu\w+)/).flatten - [without]
    source += others.map { |name| "int #{name}() { return has_faulted; }\n" }.join
    FileUtils.mkdir_p(folder)
    output, status = Open3.capture2e("cc", "-shared", "-fPIC", "-xc", "-o", "#{folder}/libcuda.so.1", "-",
                                     stdin_data: source)
    raise output unless status.success?

    File.symlink("libcuda.so.1", "#{folder}/libcuda.so")
  end

  before(:context) { self.class.build(@folder = Dir.mktmpdir) }
  after(:context) { FileUtils.remove_entry(@folder) }

  def env(trouble, folder = @folder)
    { "TROUBLE" => trouble, "CUDA_GRAPH_BACKEND" => "cuda",
      "LD_LIBRARY_PATH" => [folder, ENV.fetch("LD_LIBRARY_PATH", nil)].compact.join(":") }
  end

  def error_from(source, trouble)
    value_from("refusal { #{source} }.then { [_1.class.name, _1&.message] }", env: env(trouble))
  end

  {
    "no cards" => ["Buffer.new(1)", "NoDeviceError", /shows no device/],
    "no memory for a context" => ["Buffer.new(1)", "MemoryError", /no room for this process's context.*nvidia-smi/],
    "no memory for a buffer" => ["Buffer.new(1001)", "MemoryError", /1001 bytes: the device has 1000 free/],
    "no page-locked memory" => ["PinnedBuffer.new(8)", "MemoryError", /8 bytes of page-locked host memory/],
    "no memory for a graph" => ["Graph.new.instantiate", "MemoryError", /cuGraphInstantiate.* ran out of memory/],
    "a fault" => ["refusal { Graph.new.instantiate.run }; Buffer.new(1)", "KernelFault", /700.*context is lost/]
  }.each do |trouble, (source, type, message)|
    it "raises #{type} when it has #{trouble}" do
      expect(error_from(source, trouble)).to match(["CudaGraph::#{type}", message])
    end
  end

  [226, 721, 810, 911].each do |code|
    it "takes code #{code} to mean that the context is lost" do
      error = error_from("refusal { Graph.new.instantiate.run }; Buffer.new(1)", "code #{code}")
      expect(error).to match(["CudaGraph::KernelFault", /#{code}.*context is lost/])
    end
  end

  it "reports a code from a later release of CUDA as it is" do
    source = "refusal { Graph.new.instantiate.run }.then { [_1.class.name, _1.cuda_code] }"
    expect(value_from(source, env: env("code 12345"))).to eq(["CudaGraph::CudaRuntimeError", 12_345])
  end

  it "lets Timeout end an instantiation that it never finishes, and the process exit" do
    expect(in_process(<<~RUBY, env: env("a busy device"), deadline: 10).status.exitstatus).to eq(3)
      Stream.default.memset(Buffer.new(4))
      begin
        Timeout.timeout(0.05) { Graph.new.instantiate }
      rescue Timeout::Error
        exit 3
      end
    RUBY
  end

  it "is never given a stream's handle that points nowhere" do
    source = "[3, 2**62].map { |handle| Stream.wrap(handle) rescue $!.message }"
    expect(value_from(source, env: env("none"))).to all(match(/is not a stream: it points to no memory/))
  end

  it "names a function that it lacks, in an error that can be rescued" do
    self.class.build(folder = "#{@folder}/lacking", without: "cuGraphCreate")
    outcome = in_process(<<~RUBY, env: env("none", folder))
      large = Graph.new.tap { |graph| 5000.times { graph.add_empty } }
      [Graph.new, large].each { |graph| puts refusal { graph.instantiate }.message.lines.first }
      p Buffer.new(4).length
    RUBY
    expect(outcome).to have_attributes(out: /\A(cuGraphCreate failed.*\n){2}4\n\z/, status: be_success)
  end
end
