# frozen_string_literal: true

RSpec.describe "Branches in a capture" do
  let(:x) { ints(0) }
  let(:y) { ints(0) }
  let(:side) { CudaGraph::Stream.new }
  let(:event) { CudaGraph::Event.new }

  def sum_into_x(stream) = stream.launch(kernel(:add_from), x, y, threads: 1)

  describe "parallel" do
    it "forks after the work so far, and joins before the next" do
      graph = capture do |stream|
        stream.memset(x, 1)
        stream.parallel(->(a) { append(a, x, 2) && append(a, x, 3) }, ->(b) { b.memset(y, 1000) })
        sum_into_x(stream)
      end
      graph.instantiate.run
      expect([x[0], edge_ids(graph)]).to eq([1123, [[0, 1], [0, 3], [1, 2], [2, 4], [3, 4]]])
    end

    it "nests, and gives each branch its stream as the current one" do
      buffers = Array.new(3) { ints(0) }
      a, b, c = buffers.map { |buffer| -> { kernel(:add).launch(buffer, 1, threads: 1) } }
      graph = capture { |stream| stream.parallel(a, ->(inner) { inner.parallel(b, c) }) }
      graph.instantiate.run
      expect([graph.root_node_count, buffers.flat_map(&:to_a)]).to eq([3, [1, 1, 1]])
    end

    it "adds no edge for a branch without work" do
      graph = capture { |s| s.memset(x) && s.parallel(->(_) {}, ->(b) { b.memset(y) }).parallel && sum_into_x(s) }
      expect(edge_ids(graph)).to eq([[0, 1], [1, 2]])
    end

    it "joins in an empty node when it has a label" do
      graph = capture { |stream| stream.parallel(->(a) { a.memset(x) }, ->(b) { b.memset(y) }, label: :both) }
      expect(graph[:both]).to have_attributes(type: :empty, dependencies: [graph[0], graph[1]])
    end

    it "refuses the outer stream inside a branch, and a branch's stream after it" do
      capture do |stream|
        expect { stream.parallel(->(_) { stream.memset(x) }) }.to raise_error(CudaGraph::CaptureError, /outer stream/)
        leaked = nil
        expect do
          stream.parallel(->(a) { leaked = a }, lambda { |_|
                                                  leaked.memset(x)
                                                })
        end.to raise_error(CudaGraph::CaptureError)
      end
    end

    it "checks every branch before it calls any" do
      graph = capture { |s| expect { s.parallel(->(a) { a.memset(x) }, :no) }.to raise_error(TypeError, /call/) }
      expect(graph.node_count).to eq(0)
    end
  end

  describe "events" do
    it "fork and join as edges, not nodes" do
      graph = capture do |stream|
        stream.memset(y, 4)
        append(side.wait(stream.record(event) && event), y, 5)
        stream.memset(x, 100)
        sum_into_x(stream.wait(side.record(event) && event))
      end
      graph.instantiate.run
      expect([x[0], edge_ids(graph), side.capturing?]).to eq([145, [[0, 1], [0, 2], [1, 3], [2, 3]], false])
    end

    it "raise for a fork that is never joined, naming where it was made", :source_lines do
      line = __LINE__ + 3
      unjoined = lambda do |stream|
        stream.record(event)
        side.wait(event)
        side.memset(x, 1)
      end
      expect do
        capture(&unjoined)
      end.to raise_error(CudaGraph::CaptureError, /forked at #{__FILE__}:#{line} was never joined/)
      expect(side.memset(x, 2) && x[0]).to eq(2)
    end

    it "join any number of forks, with no edge that another one implies" do
      fork = CudaGraph::Event.new
      graph = capture do |stream|
        2.times do
          stream.memset(x) && stream.record(fork)
          5.times { CudaGraph::Stream.new.wait(fork).tap { _1.memset(x) }.record(event) && stream.wait(event) }
          stream.wait(event)
        end
      end
      expect(graph.nodes.map { |node| node.dependencies.map(&:id) }).to eq([[], *[[0]] * 5, [*1..5], *[[6]] * 5])
    end

    it "drop the join of a wide fan from what comes after its dependent" do
      graph = capture do |stream|
        stream.parallel([->(branch) { branch.memset(x) }] * 5, label: :join)
        side.wait(event.tap { stream.record(_1) }).memset(x, label: :forked)
        stream.wait(event.tap { side.record(_1) }).memset(x, label: :last)
      end
      expect(graph[:last].dependencies).to eq([graph[:forked]])
    end

    it "need no join for a fork without work" do
      expect(capture { |stream| stream.memset(x) && stream.record(event) && side.wait(event) }.node_count).to eq(1)
    end

    it "cannot join two captures, or come from outside" do
      side.record(event)
      capture do |outer|
        expect { outer.wait(event) }.to raise_error(CudaGraph::CaptureError, /external: true/)
        outer.record(event)
        capture { |inner| expect { inner.wait(event) }.to raise_error(CudaGraph::CaptureError, /another capture/) }
      end
    end
  end
end
