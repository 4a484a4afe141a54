# frozen_string_literal: true

RSpec.describe CudaGraph::Stream do
  let(:stream) { described_class.new }
  let(:x) { ints(0) }

  it "runs work in order, and returns itself from each verb" do
    expect(append(append(stream.memset(x, 1), x, 2), x, 3)).to be(stream)
    expect(x[0]).to eq(123)
  end

  it "has one default, for all threads, that cannot be destroyed" do
    described_class.default.destroy!
    expect(elsewhere { described_class.current }).to be(described_class.default).and be_default
    expect([described_class.default.destroyed?, stream.default?]).to eq([false, false])
  end

  it "says whether its work has finished" do
    holding(stream) { expect(stream).not_to be_completed }
    expect(stream.synchronize).to be_completed
  end

  it "finishes without being waited for" do
    add(stream, x, 1)
    sleep 0.001 until stream.completed?
    expect(x[0]).to eq(1)
  end

  it "goes on while another stream is held back" do
    holding(described_class.new) { expect(add(stream, x, 4).synchronize && x[0]).to eq(4) }
  end

  it "takes more work than the driver's queue holds" do
    stream.host { sleep 0.05 }
    3000.times { add(stream, x, 1) }
    expect(x[0]).to eq(3000)
  end

  it "can be wrapped by its handle", :ffi do
    wrapped = [stream.handle, stream.to_ptr, double(handle: stream.handle)].map { |it| described_class.wrap(it) }
    wrapped.each_with_index { |other, index| append(other, x, index + 1) }
    expect([x[0], wrapped.map(&:handle)]).to eq([123, [stream.handle] * 3])
    expect { described_class.wrap("stream") }.to raise_error(TypeError, /to_ptr or handle/)
  end

  describe "#memcpy" do
    it "copies in every direction" do
      buffers = [pinned_ints(1, 2), ints(0, 0), ints(0, 0), pinned_ints(0, 0), pinned_ints(0, 0)]
      holding(stream) { buffers.each_cons(2) { |from, to| stream.memcpy(from:, to:) } }
      expect(buffers.last.to_a).to eq([1, 2])
    end

    it "copies host data as it was at the call" do
      data = [[1], [2].pack("l")]
      to = ints(0, 0)
      holding(stream) do
        data.each_with_index { |from, index| stream.memcpy(from:, to: to.slice(index, 1)) }
        data.each(&:clear)
      end
      expect(to.to_a).to eq([1, 2])
    end

    it "refuses other lengths, other dtypes and overlaps" do
      both = ints(1, 2, 3)
      expect { stream.memcpy(from: both, to: x) }.to raise_error(ArgumentError, /use slice/)
      expect { stream.memcpy(from: [1, 2], to: x) }.to raise_error(ArgumentError, /equal lengths/)
      expect { stream.memcpy(from: floats(1), to: x) }.to raise_error(TypeError, /does not convert/)
      expect { stream.memcpy(from: both.slice(0, 2), to: both.slice(1, 2)) }.to raise_error(ArgumentError, /overlap/)
    end
  end

  it "memsets only values of the buffer's dtype" do
    expect { stream.memset(x, 1.5) }.to raise_error(TypeError, /memset/)
    expect { stream.memset(x, 2**31) }.to raise_error(RangeError, /memset/)
  end

  it "runs an embedded graph outside a capture" do
    graph = capture { |inner| append(inner, x, 2) }
    append(append(stream, x, 1).embed(graph), x, 3)
    expect(x[0]).to eq(123)
  end

  it "runs and joins branches outside a capture" do
    y = ints(0)
    slow = ->(branch) { add(branch.host { sleep 0.02 }, y, 5) }
    stream.memset(x, 1).parallel(slow, -> { kernel(:append).launch(x, 2, threads: 1) })
    stream.launch(kernel(:add_from), x, y, threads: 1)
    expect(x[0]).to eq(17)
  end

  it "refuses the outer stream in a branch outside a capture" do
    expect { stream.parallel(->(_) { stream.memset(x) }) }.to raise_error(CudaGraph::CaptureError, /outer stream/)
  end

  it "has control flow and scratch only inside a capture" do
    [-> { stream.if_then(x) }, -> { stream.while_loop(x) }, -> { stream.switch(x, nil) }, lambda {
                                                                                            stream.scratch(1) do
                                                                                              0
                                                                                            end
                                                                                          }]
      .each { |verb| expect(&verb).to raise_error(CudaGraph::CaptureError, /only inside a capture/) }
  end

  it "refuses to wrap the per-thread stream, which is another on each thread" do
    expect { CudaGraph::Stream.wrap(2) }.to raise_error(ArgumentError, /per-thread default stream/)
  end
end
