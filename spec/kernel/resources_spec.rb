# frozen_string_literal: true

RSpec.describe "A kernel's resources" do
  include Images

  path = File.join(__dir__, "resources.cu")
  before(:context) { @program = CudaGraph.load(path) }

  let(:program) { @program }

  # Ruby that gives, by kernel, its resources and the blocks on one multiprocessor for many sizes.
  survey = <<~RUBY
    program = CudaGraph.load(#{path.inspect})
    sizes = [1, 32, 33, 96, 160, 256, 384, 672, 1024].product([0, 100, 7_000, 22_300, 50_000])
    program.kernel_names.to_h do |name|
      kernel = program[name]
      blocks = sizes.map { |block, shared_memory| kernel.resident_blocks(block:, shared_memory:) }
      [name, [kernel.registers, kernel.static_shared_memory, kernel.local_memory, kernel.max_block_size,
              blocks.map { _1 / Device.current.sm_count }]]
    end
  RUBY

  it "are what its source asks for" do
    expect(program[:plain]).to have_attributes(registers: 4..32, static_shared_memory: 0, local_memory: 0)
    expect(program[:tiled].static_shared_memory).to eq(10_000)
    expect(program[:indexed].local_memory).to eq(400)
    expect(program[:greedy].registers).to be_between(140, 168)
  end

  it "limit its block" do
    expect(%i[plain bounded greedy].map { |name| program[name].max_block_size }).to eq([1024, 96, 384])
    expect([384, [16, 25]].map { |block| program[:greedy].resident_blocks(block:) }).to eq([card.sm_count, 0])
  end

  it "are the same for PTX and for a cubin" do
    others = { "k.ptx" => ptx(own_target, File.read(path)), "k.cubin" => cubin(own_target, File.read(path)) }
    others = others.map { |name, bytes| CudaGraph.load(file(name, bytes)) }
    expect(others.map { |other| other[:tiled].static_shared_memory }).to eq([10_000] * 2)
    expect(others.map { |other| other[:greedy].max_block_size }).to eq([384] * 2)
  end

  it "refuse a block or shared memory that no launch could have" do
    kernel = program[:plain]
    expect { kernel.resident_blocks(block: 0) }.to raise_error(ArgumentError, /block: must be within 1/)
    expect { kernel.resident_blocks(block: [64, 64]) }.to raise_error(ArgumentError, /4096 threads, .* at most 1024/)
    expect { kernel.resident_blocks(block: 1, shared_memory: 1 << 20) }.to raise_error(ArgumentError, /shared_memory:/)
  end

  it "are the same on the simulator as the driver's", :gpu do
    simulated = value_from(survey, env: { "CUDA_GRAPH_BACKEND" => "simulator", "CUDA_GRAPH_SIMULATE" => own_target })
    expect(simulated).to eq(value_from(survey))
  end

  context "on a simulated sm_90", :simulator do
    {
      "blocks" => [:plain, 32, 0, 32], "threads" => [:plain, 161, 0, 10], "registers" => [:greedy, 64, 0, 6],
      "shared memory" => [:tiled, 32, 22_256, 7], "shared memory in whole units" => [:tiled, 32, 22_257, 6],
      "barriers" => [:six_barriers, 32, 0, 10]
    }.each do |limit, (name, block, shared_memory, blocks)|
      it "let #{limit} limit the blocks that are resident" do
        expect(program[name].resident_blocks(block:, shared_memory:)).to eq(blocks * 132)
      end
    end

    it "do not stop a plain launch of too large a block unless the sanitizer raises" do
      values = floats(*[1] * 280)
      sanitizing(:off) { program[:greedy].launch(values, 0, grid: 1, block: 1024).synchronize }
      expect(values.to_a).to all(eq(1))
    end
  end
end
