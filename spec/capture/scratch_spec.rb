# frozen_string_literal: true

RSpec.describe "Scratch memory" do
  let(:x) { ints(0, 0) }
  let(:graph) { CudaGraph::Graph.new }
  let(:large) { 64 << 20 }

  def through_scratch(stream, into, value)
    stream.scratch(2, dtype: :int32) do |scratch|
      stream.memset(scratch, value)
      add(stream, scratch.slice(1, 1), 1)
      stream.launch(kernel(:add_from), into, scratch, threads: 2)
    end
  end

  def memory_of(graph)
    before = free_memory
    executable = graph.instantiate
    (before - free_memory).tap { executable.destroy! }
  end

  it "lives between an alloc node and a free node" do
    captured = capture { |stream| through_scratch(stream, x, 5) }
    captured.instantiate.run(times: 2)
    expect([x.to_a, captured.nodes.map(&:type)]).to eq([[10, 12], %i[alloc memset kernel kernel free]])
  end

  it "is explicit with add_alloc and add_free, and needs no free" do
    allocs = Array.new(2) { graph.add_alloc(1, dtype: :int32) }
    copies = allocs.each_with_index.map do |alloc, index|
      graph.add_memcpy(from: alloc.buffer, to: x.slice(index, 1),
                       after: graph.add_memset(alloc.buffer, index + 3, after: alloc))
    end
    graph.add_free(allocs[0].buffer, after: copies[0])
    expect(graph.instantiate.run(times: 2) && x.to_a).to eq([3, 4])
  end

  it "works in a loop's body, in parallel branches and for a child that is given it" do
    y = ints(0, 0)
    turns = ints(3)
    replay do |stream|
      stream.while_loop(turns) do |body|
        body.parallel(->(a) { through_scratch(a, x, 1) }, ->(b) { through_scratch(b, y, 10) })
        add(body, turns, -1)
      end
      stream.scratch(2, dtype: :int32) do |scratch|
        stream.embed(capture { |child| child.memcpy(from: y, to: scratch) })
        stream.launch(kernel(:add_from), x, scratch, threads: 2)
      end
    end
    expect(x.to_a).to eq([33, 39])
  end

  it "belongs to each executable" do
    gate = Queue.new
    captured = capture do |stream|
      stream.scratch(2, dtype: :int32) do |scratch|
        stream.memset(scratch, CudaGraph.param(:value, 1))
        stream.host(label: :pause) { gate.pop }
        stream.launch(kernel(:add_from), x, scratch, threads: 2, label: :use)
      end
    end
    other = captured.clone.remove(:pause).then { |copy| copy.add_edge(copy[1], :use) }.instantiate
    paused = captured.instantiate.launch(stream: CudaGraph::Stream.new)
    sleep 0.001 until gate.num_waiting == 1
    other.run(params: { value: 100 })
    gate.close
    expect(paused.synchronize && x.to_a).to eq([101, 101])
  end

  it "is shared by lifetimes that follow one another, nested ones included", :alone do
    use = ->(stream) { stream.scratch(large) { |scratch| stream.memset(scratch.slice(0, 1)) } }
    captured = capture { |s| 2.times { use.call(s) } && s.embed(capture(&use)) && s.if_then(ints(1), &use) }
    expect(memory_of(captured)).to be_within(large / 4).of(large)
  end

  it "is not shared by lifetimes that may overlap", :alone do
    use = ->(stream) { stream.scratch(large) { nil } }
    captured = capture { |stream| use.call(stream) && stream.parallel(use, use, use) }
    expect(memory_of(captured)).to be_within(large / 4).of(3 * large)
  end

  it "cannot be read, written or used from Ruby" do
    scratch = graph.add_alloc(2, dtype: :int32).buffer
    [-> { scratch.to_a }, -> { scratch.write([1]) }, -> { scratch.address }, lambda {
                                                                               add(CudaGraph::Stream.new, scratch, 1)
                                                                             }]
      .each { |action| expect(&action).to raise_error(CudaGraph::InvalidOperationError, /only while its graph runs/) }
  end

  it "cannot be used after its block" do
    capture do |stream|
      leaked = nil
      stream.scratch(1) { |scratch| leaked = scratch }
      expect { stream.memset(leaked) }.to raise_error(CudaGraph::InvalidOperationError)
    end
  end

  describe "validation" do
    let!(:alloc) { graph.add_alloc(4) }

    def complaint(graph)
      graph.validate!
    rescue CudaGraph::InvalidOperationError => e
      expect { graph.instantiate }.to raise_error(CudaGraph::InvalidOperationError, e.message)
      e.message
    end

    it "finds a use that does not follow the alloc, in a body too" do
      graph.add_if(ints(1)).body.add_memset(alloc.buffer, label: :early)
      expect(complaint(graph)).to match(/"early".* no edges order it after that buffer's alloc/)
    end

    it "finds a use that does not precede the free" do
      graph.add_free(alloc, after: alloc)
      graph.add_memset(alloc.buffer, after: alloc, label: :late)
      expect(complaint(graph)).to match(/"late".* no edges order it before that buffer's free/)
    end

    it "finds a second free" do
      2.times { graph.add_free(alloc.buffer, after: alloc) }
      expect(complaint(graph)).to match(/node 2.* frees .* node 1.* also frees/)
    end

    it "finds a use in another graph" do
      expect(complaint(capture do |stream|
                         stream.memset(alloc.buffer)
                       end)).to match(/neither its graph nor one around it/)
    end

    it "refuses to free an ordinary buffer" do
      expect { graph.add_free(x) }.to raise_error(ArgumentError, /destroy!/)
    end
  end
end
