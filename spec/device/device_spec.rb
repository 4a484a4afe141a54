# frozen_string_literal: true

RSpec.describe CudaGraph::Device do
  let(:device) { described_class.default }

  it "describes the card" do
    expect(described_class.list.first).to eq(described_class.current).and have_attributes(
      index: 0, name: /\w/, sm_count: be_positive, free_memory: be_between(1, device.total_memory),
      compute_capability: "#{device.compute_capability_major}.#{device.compute_capability_minor}"
    )
  end

  it "is available only as a real GPU" do
    expect(described_class.available?).to eq(CudaGraph.backend == :cuda)
  end

  it "refuses an index that the machine lacks" do
    [-1, described_class.count].each do |index|
      expect { CudaGraph::Buffer.new(1, device: index) }.to raise_error(CudaGraph::NoDeviceError, /no device #{index}/)
    end
  end

  it "waits for every stream" do
    finished = []
    2.times { |index| CudaGraph::Stream.new(non_blocking: true).host { sleep(0.01) && (finished << index) } }
    expect(device.synchronize && finished.sort).to eq([0, 1])
  end

  it "runs each card's work on it, and refuses to mix cards" do
    env = { "CUDA_GRAPH_BACKEND" => "simulator", "CUDA_GRAPH_SIMULATE" => "sm_90, sm_86" }
    output = output_of(<<~RUBY, env:)
      puts Device.list.map(&:compute_capability).join(" ")
      add, x = Device.new(1).use { [CudaGraph.load(#{Helpers::KERNELS.inspect})[:add], Buffer.new(1, dtype: :int32)] }
      graph = Graph.capture { add.launch(x, 2, threads: 1) }
      executable = graph.instantiate.run
      p [x.device.index, x[0], Device.current.index]
      p Graph.capture { program[:add].launch(nil, 2, threads: 1) }.instantiate.update(graph).then { [_1.outcome, _1.reason] }
      here = Buffer.new(1, dtype: :int32)
      [-> { add.launch(here, 1, threads: 1) }, -> { Stream.default.memset(x) }, -> { graph.add_memset(here) },
       -> { executable.launch(stream: Stream.new) }, -> { executable.rebind(x => here) },
       -> { Stream.new(device: 1).memcpy(from: here, to: Buffer.new(1, dtype: :int32)) }].each do |mixing|
        mixing.call
      rescue ArgumentError => e
        puts e.message[/cannot mix devices/]
      end
    RUBY
    expect(output.lines(chomp: true)).to eq(["9.0 8.6", "[1, 2, 0]", "[:other, :unsupported]",
                                             *["cannot mix devices"] * 6])
  end
end
