# frozen_string_literal: true

require "spec_helper"
require "weakref"

RSpec.describe "Buffer.wrap" do
  let(:memory) { ints(1, 2, 3, 4) }

  def wrap(address = memory.address, length = 4, owner: memory)
    CudaGraph::Buffer.wrap(address, length, dtype: :int32, owner:)
  end

  it "is the same memory, and each name waits for the other's work" do
    part = wrap(memory.address + 4, 2)
    stream = CudaGraph::Stream.new(non_blocking: true)
    add(stream, part, 10)
    expect(memory.to_a).to eq([1, 12, 13, 4])
    add(stream, memory, 100)
    expect(part.to_a).to eq([112, 113])
  end

  it "takes a pointer, and outlives the destroy! of a buffer that owns it", :ffi do
    wrapped = wrap(memory.to_ptr)
    memory.destroy!
    free_memory
    expect(wrapped.to_a).to eq([1, 2, 3, 4])
  end

  it "keeps its owner alive for as long as a graph uses it, and no longer" do
    owner, graph = elsewhere do
      object = Object.new
      [WeakRef.new(object), capture { |s| add(s, wrap(owner: object), 1) }]
    end
    free_memory
    expect(owner).to be_weakref_alive
    graph.destroy!
    free_memory
    expect(owner).not_to be_weakref_alive
  end

  it "refuses what is not device memory, overruns it or is misaligned" do
    expect { wrap(0) }.to raise_error(ArgumentError, /0x0 is not in memory on device 0/)
    expect { wrap(memory.address, 1 << 28) }.to raise_error(ArgumentError, /the memory ends 16 after/)
    expect { wrap(memory.address + 2, 1) }.to raise_error(ArgumentError, /not a multiple of 4/)
    expect { wrap("here") }.to raise_error(TypeError, /address must be an Integer/)
    expect { CudaGraph::PinnedBuffer.wrap(memory.address, 4, dtype: :int32, owner: nil) }.to raise_error(ArgumentError)
  end

  it "borrows the driver's own allocation", :gpu do
    memory
    address = Libraries::Driver.create("cuMemAlloc_v2", 16)
    wrapped = wrap(address, owner: nil).write([5, 6, 7, 8])
    replay { |s| add(s, wrapped, 1) }
    expect(wrapped.to_a).to eq([6, 7, 8, 9])
    expect(Libraries::Driver.call("cuMemFree_v2", address)).to eq(0)
  end
end
