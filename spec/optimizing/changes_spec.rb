# frozen_string_literal: true

require_relative "optimizing_helpers"

RSpec.describe "Changing an optimized executable" do
  include OptimizingHelpers

  let(:first) { cells }
  let(:second) { cells }
  let!(:executable) { between_chains(first, second) }

  def roots = executable.optimized_graph.root_node_count

  def chains_on(*buffers) = ->(stream) { buffers.zip(%i[a b c]) { |buffer, name| chain(stream, buffer, name) } }

  it "restores an edge when rebind makes two buffers one, and leaves queued launches alone" do
    holding(at_most: 0.2) do
      executable.launch
      expect { executable.rebind(second => first).launch }.to change { roots }.from(2).to(1)
    end
    expect([first.to_a, second.to_a]).to eq([stepped(3), stepped(1)])
  end

  it "restores an edge when rebind brings in wrapped memory" do
    wrapped = CudaGraph::Buffer.wrap(first.address, 4, dtype: :uint32, owner: first)
    executable.rebind(second => wrapped).run
    expect([executable.optimized_graph.reason(:a_last, :b_first).kind, first.to_a]).to eq([:may_alias, stepped(2)])
  end

  it "follows update_node there and back" do
    expect { executable.update_node(:b_first, args: [first, 0]) }
      .to change { executable.optimized_graph.ordered?(:a_last, :b_first) }.to(true)
    executable.update_node(:b_first, args: [second, 0]).run
    expect([roots, second.to_a]).to eq([2, stepped(1)])
  end

  it "follows update and recapture" do
    expect { executable.update!(capture(&chains_on(first, first))) }.to change { roots }.to(1)
    expect { executable.run.recapture(&chains_on(first, second, cells)) }.to change { roots }.to(3)
    executable.run
    expect([first.to_a, second.to_a]).to eq([stepped(3), stepped(1)])
  end

  it "stays in place through changes that need no other edges" do
    expect do
      executable.rebind(first => second, second => first).update_node(:a_last, args: [second, 11])
      executable.update!(capture(&chains_on(first, second)))
    end.not_to change(executable, :handle)
    executable.run
    expect([roots, first.to_a, second.to_a]).to eq([2, stepped(1), stepped(1)])
  end

  it "sets a param in place" do
    salted = optimized { |stream| 2.times { step(stream, first, CudaGraph.param(:salt, 0)) } }
    expect { salted.run(params: { salt: 2 }) }.not_to change(salted, :handle)
    expect(first.to_a.first).to eq((33 * 31) + 2)
  end

  context "without fusing" do
    let(:fuse) { false }

    it "keeps its edges through a set, even to a size that would have been given others" do
      sized = lambda do |threads|
        between_chains { |stream| stream.launch(kernel(:saxpy), 0, 1, nil, nil, threads: CudaGraph.param(:n, threads)) }
      end
      both = [sized[1].set(n: 4 << 20), sized[4 << 20]]
      expect(both.map { |it| it.optimized_graph.ordered?(:a_last, :b_first) }).to eq([false, true])
    end
  end

  it "is as it was after a change that is refused" do
    expect { executable.rebind(second => first, cells => cells) }.to raise_error(ArgumentError, /does not use it/)
    expect([executable.run && roots, first.to_a]).to eq([2, stepped(1)])
  end

  it "can be profiled" do
    expect([executable.profile.nodes.length, first.to_a]).to eq([24, stepped(1)])
  end
end
