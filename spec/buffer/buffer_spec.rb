# frozen_string_literal: true

RSpec.describe CudaGraph::Buffer do
  extremes = {
    int8: [-128, 127], int16: [-32_768, 32_767], int32: [-(2**31), (2**31) - 1], int64: [-(2**63), (2**63) - 1],
    uint8: [0, 255], uint16: [0, 65_535], uint32: [0, (2**32) - 1], uint64: [0, (2**64) - 1],
    float16: [-65_504.0, 2.0**-24], bfloat16: [-(2.0**127), 1.0078125], float32: [-1.5, 2.0**-149],
    float64: [-Float::INFINITY, 0.1]
  }

  [described_class, CudaGraph::PinnedBuffer].each do |kind|
    context "as a #{kind}" do
      extremes.each do |dtype, values|
        it "holds the extremes of #{dtype}, written, copied and memset" do
          buffer = kind.from(values, dtype:)
          copy = kind.new(2, dtype:)
          filled = kind.new(1001, dtype:)
          replay do |stream|
            stream.memcpy(from: buffer, to: copy)
            stream.memset(filled.slice(1, 999), values.last)
          end
          expect([buffer.to_a, copy.to_a, filled.to_a]).to eq([values, values, [0, *[values.last] * 999, 0]])
        end

        it "takes a memset of #{dtype} outside a capture" do
          filled = kind.new(5, dtype:)
          CudaGraph::Stream.default.memset(filled, values.first).memset(filled.slice(1, 2))
          expect(filled.to_a).to eq([values.first, 0, 0, values.first, values.first])
        end
      end

      it "starts zeroed, even in memory that was just used" do
        kind.from([7] * 4096, dtype: :uint8).destroy!
        expect(kind.new(4096)).to have_attributes(dtype: :uint8, length: 4096, bytesize: 4096, to_a: [0] * 4096)
      end

      it "can be empty" do
        empty = kind.new(0, dtype: :float32)
        expect(empty.write([])).to have_attributes(to_a: [], to_binary: "", address: be_positive)
      end

      it "slices into views of the same kind that outlive it" do
        buffer = kind.from([1, 2, 3, 4], dtype: :int16)
        view = buffer.slice(1, 3).slice(1, 2).write([9])
        expect([buffer.to_a, view.address - buffer.address]).to eq([[1, 2, 9, 4], 4])
        buffer.destroy!
        expect(view).to be_a(kind).and have_attributes(to_a: [9, 4])
      end
    end
  end

  it "rounds to 16 bits once, not through float32" do
    just_over_a_tie = 1 + (2.0**-11) + (2.0**-40)
    expect(described_class.from([just_over_a_tie], dtype: :float16).to_a).to eq([1 + (2.0**-10)])
  end

  it "takes binary Strings, IO::Buffers, MemoryViews, to_binary and other buffers" do
    require "fiddle"
    bytes = [5, -6].pack("l*")
    experimental = Warning[:experimental]
    Warning[:experimental] = false
    io_buffer = IO::Buffer.new(8).tap { |buffer| buffer.set_string(bytes) }
    Warning[:experimental] = experimental
    view = Fiddle::Pointer.malloc(8, Fiddle::RUBY_FREE).tap { |pointer| pointer[0, 8] = bytes }
    sources = [bytes, io_buffer, view, double(to_binary: bytes, size: 2), ints(5, -6)]
    expect(sources.map { |data| described_class.from(data, dtype: :int32).to_a }).to all(eq([5, -6]))
  end

  it "gives its bytes as a binary String" do
    expect(ints(1, -1).to_binary).to eq("\x01\0\0\0\xFF\xFF\xFF\xFF".b)
  end

  it "writes at an offset, leaving the rest" do
    expect(ints(1, 2, 3, 4).write([8, 9], offset: 1).to_a).to eq([1, 8, 9, 4])
  end

  it "indexes by Integer and Range" do
    buffer = ints(10, 11, 12, 13)
    indices = [0, -1, 1..2, 1...3, 2.., ..1, -3..-2, 4..]
    expect(indices.map { |index| buffer[index] }).to eq(indices.map { |index| [10, 11, 12, 13][index] })
  end

  {
    "a write that overruns" => [IndexError, /2 elements at offset 2/, ->(b) { b.write([7, 7], offset: 2) }],
    "a negative offset" => [IndexError, /offset -1/, ->(b) { b.write([7], offset: -1) }],
    "an index past the end" => [IndexError, /3 lies outside/, ->(b) { b[3] }],
    "a Range past the end" => [IndexError, /1\.\.3/, ->(b) { b[1..3] }],
    "a huge slice" => [IndexError, /do not lie within/, ->(b) { b.slice(2**64, 2**64) }],
    "a Float for an integer" => [TypeError, /element 1 of the int32/, ->(b) { b.write([7, 1.5]) }],
    "nil for a number" => [TypeError, /element 1 .* not nil/, ->(b) { b.write([7, nil]) }],
    "an Integer that does not fit" => [RangeError, /not 2147483648/, ->(b) { b.write([7, 2**31]) }],
    "a String of odd size" => [ArgumentError, /5 bytes/, ->(b) { b.write("12345") }],
    "a buffer of another dtype" => [TypeError, /float32/, ->(b) { b.write(b.class.from([1], dtype: :float32)) }],
    "a Hash for data" => [TypeError, /not Hash/, ->(b) { b.write({}) }]
  }.each do |mistake, (error, message, action)|
    it "refuses #{mistake} and stays as it was" do
      buffer = ints(1, 2, 3)
      expect { action.call(buffer) }.to raise_error(error, message)
      expect(buffer.to_a).to eq([1, 2, 3])
    end
  end

  it "refuses wider elements than its dtype's, as from a float64 array into float32" do
    expect { described_class.from(double(to_binary: [1.0].pack("d"), size: 1), dtype: :float32) }
      .to raise_error(TypeError, /8 bytes, but a float32 has 4/)
  end

  it "names the dtypes when given an unknown one" do
    expect { described_class.new(1, dtype: :float) }.to raise_error(ArgumentError, /:float; use one of int8.*float64/)
  end

  it "refuses a negative length" do
    expect { described_class.new(-1) }.to raise_error(ArgumentError, /length/)
  end

  it "raises MemoryError for more than the device has, and carries on" do
    too_much = CudaGraph::Device.current.total_memory * 2
    expect { described_class.new(too_much) }.to raise_error(CudaGraph::MemoryError, /#{too_much} bytes/)
    expect(ints(1).to_a).to eq([1])
  end

  it "waits for work on any stream before it is read" do
    buffer = ints(0)
    stream = CudaGraph::Stream.new(non_blocking: true)
    stream.host { sleep 0.05 }
    add(stream, buffer, 5)
    expect(buffer.slice(0, 1).to_a).to eq([5])
  end

  it "waits for work that reads it before it is written" do
    source = ints(1)
    copy = ints(0)
    CudaGraph::Stream.new.host { sleep 0.05 }.memcpy(from: source, to: copy)
    source.write([2])
    expect([source.to_a, copy.to_a]).to eq([[2], [1]])
  end

  it "does not wait for work that does not use it" do
    buffer = ints(0)
    add(CudaGraph::Stream.default, buffer, 1)
    holding { expect(buffer.to_a).to eq([1]) }
  end

  it "waits for work that was given only its address" do
    poke = CudaGraph.compile("__global__ void poke(unsigned long long at) { *(int*)at = 9; }")[:poke]
    buffer = ints(0)
    CudaGraph::Stream.new(non_blocking: true).host { sleep 0.05 }.launch(poke, buffer.address, threads: 1)
    expect(buffer.to_a).to eq([9])
  end

  it "passes to FFI as its address", :ffi do
    buffer = ints(1)
    expect(buffer.to_ptr).to be_a(FFI::Pointer).and have_attributes(address: buffer.address)
  end
end
