# frozen_string_literal: true

RSpec.describe "A collective's node", :nccl do
  # NCCL takes most of a second to make one.
  shared = {}
  let(:own) { shared[:communicator] ||= CudaGraph::Communicator.for_devices([0]).first }
  let(:x) { ints(1, 2) }
  let(:y) { ints(0, 0) }
  let(:stream) { CudaGraph::Stream.default }

  it "is made by each verb and its add method alike, and reads back what it was given" do
    calls = { all_reduce: [[x], { op: :max, to: y }], broadcast: [[x], { root: 0 }],
              all_gather: [[], { from: x, to: y }], reduce_scatter: [[], { from: x, to: y, op: :avg }],
              exchange: [[], { send: x, to: 0, receive: y, from: 0 }] }
    calls.each do |verb, (buffers, keywords)|
      nodes = [capture { _1.public_send(verb, own, *buffers, **keywords) }.nodes.first,
               CudaGraph::Graph.new.public_send(:"add_#{verb}", own, *buffers, **keywords)]
      expect(nodes).to all(have_attributes(type: :collective, verb:, communicator: own, buffer: buffers[0], **keywords))
    end
  end

  it "copies, when there is one rank" do
    outputs = Array.new(4) { ints(0, 0) }
    replay do |s|
      s.all_reduce(own, x, to: outputs[0], op: :avg)
      s.all_gather(own, from: x, to: outputs[1])
      s.reduce_scatter(own, from: x, to: outputs[2])
      s.exchange(own, send: x, to: 0, receive: outputs[3], from: 0)
      s.broadcast(own, x)
    end
    expect([x, *outputs].map(&:to_a)).to all(eq([1, 2]))
  end

  it "does nothing with no elements, or with neither half of an exchange" do
    graph = capture { |s| s.all_reduce(own, x.slice(0, 0)) && s.exchange(own) && add(s, x, 1) }
    expect { graph.instantiate.run }.to change { x.to_a }.to([2, 3])
  end

  it "is updated by its verb's keywords, and works in place until it is given a to:" do
    graph = capture { |s| s.all_reduce(own, x) && s.exchange(own, send: x, to: 0, receive: y, from: 0) }
    reduce, exchange = graph.nodes
    expect(reduce.update(buffer: y, op: :min)).to have_attributes(buffer: y, to: y, op: :min)
    expect(exchange.update(send: nil, to: nil, receive: nil, from: nil)).to have_attributes(send: nil, from: nil)
    expect { reduce.update(root: 0) }.to raise_error(ArgumentError, /it takes communicator:, buffer:, op:, to:, label:/)
    expect(reduce.send(:type)).to eq(:collective)
  end

  it "cannot become another verb in an executable" do
    result = capture { _1.all_reduce(own, x) }.instantiate.update(capture { _1.broadcast(own, x) })
    expect(result).to have_attributes(reason: :node_type, message: /does broadcast, but .* does all_reduce/)
  end

  it "is drawn, and counted by the matchers" do
    graph = capture { |s| s.all_reduce(own, x) && s.exchange(own, send: x, to: 0, receive: y, from: 0) }
    expect(graph.to_dot).to include("all_reduce 2 int32 (8 bytes), op sum, rank 0 of 1",
                                    "exchange, 2 int32 (8 bytes) to 0, 2 int32 (8 bytes) from 0, rank 0 of 1")
    expect(graph).to have_nodes(collective: 2)
  end

  it "keeps its order against other collectives when optimized, while kernels run beside it" do
    other = ints(0)
    graph = capture do |s|
      s.all_reduce(own, x, label: :first)
      8.times { |index| append(s, other, 0, label: index.to_s) }
      s.all_reduce(own, y, label: :second)
    end
    optimized = graph.instantiate(optimize: true, fuse: false).optimized_graph
    expect(optimized.reason(:first, :second).kind).to eq(:collective)
    expect([optimized.ordered?(:first, "0"), optimized.ordered?("7", :second)]).to eq([false, false])
  end

  it "is refused in a conditional's body, at the line that asks for it" do
    child = capture { _1.broadcast(own, x) }
    [->(body) { body.all_reduce(own, x) }, ->(body) { body.embed(child) }].each do |filling|
      expect { capture { _1.if_then(ints(1), &filling) } }
        .to raise_error(CudaGraph::CaptureError, /cannot hold a collective/)
    end
  end

  it "is refused by save, which leaves no file" do
    Dir.mktmpdir do |folder|
      expect { capture { _1.all_reduce(own, x, label: "sum") }.save("#{folder}/graph") }
        .to raise_error(CudaGraph::InvalidOperationError, /node 0 "sum", .* is a collective, which cannot be saved/)
      expect(Dir.children(folder)).to eq([])
    end
  end

  it "refuses what NCCL would get wrong" do
    wide = ints(1, 2, 3)
    { -> { stream.all_reduce(own, x, to: wide) } => [ArgumentError, /needs equal lengths/],
      -> { stream.all_reduce(own, x, to: floats(0, 0)) } => [TypeError, /does not convert/],
      -> { stream.all_reduce(own, x, op: :mean) } => [ArgumentError, /one of :sum, :prod, :min, :max, :avg, not :mean/],
      -> { stream.all_reduce(own, CudaGraph::Buffer.new(1, dtype: :int16)) } => [TypeError, /16-bit integers/],
      -> { stream.all_reduce(own, wide.slice(0, 2), to: wide.slice(1, 2)) } => [ArgumentError, /in place only if/],
      -> { stream.all_gather(own, from: x, to: wide) } => [ArgumentError, /over 1 ranks needs 1 times as much in to:/],
      -> { stream.broadcast(own, x, root: 1) } => [ArgumentError, /root: must be a rank within 0..0, not 1/],
      -> { stream.exchange(own, send: x) } => [ArgumentError, /send: and to: together/],
      -> { stream.exchange(own, send: x, to: 0) } => [ArgumentError, /can send to itself only/],
      -> { stream.exchange(own, send: x, to: 0, receive: x, from: 0) } => [ArgumentError, /overlap/] }
      .each { |call, error| expect(&call).to raise_error(*error) }
  end
end
