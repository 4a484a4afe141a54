# frozen_string_literal: true

require "spec_helper"
require_relative "harness/pair"

RSpec.describe "The sanitizer's checks of a launch" do
  around { |example| sanitizing(:raise) { example.run } }

  describe "registers" do
    let(:program) { Sanitizer::Pair.all.map(&:topic).find { |topic| topic.name == "launches" }.program(cured: false) }
    let(:hungry) { program[:keep_too_much_in_registers] }
    let(:buffers) { Array.new(3) { CudaGraph::Buffer.new(1024, dtype: :int32) } }
    let(:refusal) { /has 1024 threads, but this kernel allows at most #{hungry.max_block_size}/ }

    it "refuses too large a block at the call, in a capture and in an update" do
      expect { capture { hungry.launch(*buffers, grid: 1, block: 1024) } }.to raise_error(ArgumentError, refusal)
      executable = capture { hungry.launch(*buffers, grid: 1, block: CudaGraph.param(:size, 32)) }.instantiate
      expect { executable.set(size: 1024) }.to raise_error(ArgumentError, refusal)
    end

    it "assembles a program that is only PTX to find them", :simulator do
      Dir.mktmpdir do |folder|
        File.write("#{folder}/hungry.ptx", program.ptx)
        expect { CudaGraph.load("#{folder}/hungry.ptx")[hungry.name].launch(*buffers, grid: 1, block: 1024) }
          .to raise_error(ArgumentError, /each needs \d+ registers/)
      end
    end

    it "runs the same launch under the other settings", :simulator do
      buffers.first.write([1] * 1024)
      run = -> { hungry.launch(*buffers, grid: 1, block: 1024) && buffers.last[1023] }
      expect { sanitizing(:off, &run) }.not_to output.to_stderr
      expect { sanitizing(:warn, &run) }.to output(refusal).to_stderr
      expect(buffers.last[1023]).to eq(96)
      expect(&run).to raise_error(ArgumentError, refusal)
    end
  end

  it "refuses PTX with more static shared memory than the assembler would take", :simulator do
    Dir.mktmpdir do |folder|
      File.write("#{folder}/wide.ptx", <<~PTX)
        .version 7.0
        .target sm_70
        .address_size 64
        .entry wide() { .shared .align 4 .b8 tile[49156]; st.shared.u32 [tile], 1; ret; }
      PTX
      expect { CudaGraph.load("#{folder}/wide.ptx")[:wide].launch(threads: 1) }
        .to raise_error(ArgumentError, /49156 bytes of static shared memory, but a GPU allows at most 49152/)
    end
  end

  describe "bounds", :simulator do
    it "says how far outside which slice an access is" do
      x = ints(*1..8)
      kernel(:add_from).launch(ints(0, 0, 0), x.slice(4, 2), threads: 3)
      expect { x.to_a }.to raise_error(CudaGraph::KernelFault, <<~TEXT.chomp)
        kernel add_from read 4 bytes at offset 8 of a 8-byte slice (argument 2), which is outside it, at offset 24 of its 32-byte int32 buffer
          kernels.cu:12, block (0,0,0), thread (2,0,0)
      TEXT
    end

    it "allows the rest of the buffer through an address that was stored" do
      follow = CudaGraph.compile("__global__ void follow(int* x, int** others) { *x = **others; }")[:follow]
      x = ints(1, 2)
      follow.launch(x.slice(0, 1), CudaGraph::Buffer.from([x.address + 4], dtype: :uint64), threads: 1)
      expect(x.to_a).to eq([2, 2])
    end

    it "blames the right argument for any 32-bit index, at every setting" do
      poke = CudaGraph.compile(<<~CUDA)[:poke]
        struct alignas(16) Wide { int words[16]; };
        __global__ void poke(int* before, int* x, int* after, long long index, int is_wide) {
          (is_wide ? reinterpret_cast<Wide*>(x)[index].words[0] : x[index]) = 1;
        }
      CUDA
      buffers = Array.new(3) { ints(0, 0) }
      indexes = [(2**32) - 1, -(2**31), 2**31, *(1..8).flat_map { |step| [step, -step].map { |it| (it * 1031) << 18 } }]
      indexes.select { |index| index >= -(2**31) }.product([0, 1]) do |index, is_wide|
        sanitizing(:off) { poke.launch(*buffers, index, is_wide, threads: 1) }
        expect { buffers[0].to_a }
          .to raise_error(CudaGraph::KernelFault, /at offset #{index * [4, 64][is_wide]} of a 8-byte .*argument 2/)
      end
    end
  end
end
