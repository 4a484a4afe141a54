# frozen_string_literal: true

RSpec.describe CudaGraph::Node do
  let(:graph) { CudaGraph::Graph.new }
  let(:x) { ints(0, 0) }

  it "reads back what a launch was given" do
    node = graph.add_kernel(kernel(:add), x, 5, threads: 300, shared_memory: 16, label: :step)
    expect(node).to have_attributes(id: 0, type: :kernel, label: :step, kernel: kernel(:add), args: [x, 5], value: nil,
                                    grid: [2, 1, 1], block: [256, 1, 1], threads: 300, shared_memory: 16)
  end

  it "reads back what a memset was given" do
    expect(graph.add_memset(x, -3)).to have_attributes(buffer: x, value: -3, bytesize: 8, kernel: nil)
  end

  it "knows a copy's direction" do
    host = pinned_ints(1, 2)
    copies = [[host, x], [[1, 2], x], [x, host], [x, ints(0, 0)], [host, pinned_ints(0, 0)]]
    expect(copies.map { |from, to| graph.add_memcpy(from:, to:).direction })
      .to eq(%i[host_to_device host_to_device device_to_host device_to_device host_to_host])
  end

  it "equals its copies, and cannot be made by hand" do
    node = CudaGraph::Graph.new.add_empty
    expect([node.dup, node.clone]).to all(eql(node))
    expect { CudaGraph::Node.allocate }.to raise_error(TypeError)
  end

  it "knows its neighbours" do
    first = graph.add_empty
    later = Array.new(2) { graph.add_empty(after: first) }
    expect([first.dependents, later.map(&:dependencies)]).to eq([later, [[first]] * 2])
  end

  it "knows the user's line, however deep in the gem it was added", :source_lines do
    line = __LINE__
    captured = capture do |stream|
      kernel(:add).launch(x, 1, threads: 1)
      stream.tap { stream.while_loop(x.slice(0, 1)) }
    end
    expect(captured.nodes.map(&:source_location)).to eq([[__FILE__, line + 2], [__FILE__, line + 3]])
    expect(captured[0].inspect).to eq("#<CudaGraph::Node 0 kernel at #{__FILE__}:#{line + 2}>")
  end

  describe "#update" do
    it "changes a launch's arguments, shape, kernel and label" do
      node = graph.add_kernel(kernel(:append), x, 5, threads: 1)
      node.update(kernel: kernel(:add), args: [x, 7], threads: 2, label: :new)
      expect([graph.instantiate.run && x.to_a, graph[:new]]).to eq([[7, 7], node])
    end

    it "lets grid: replace threads:, keeping the block" do
      expect(graph.add_kernel(kernel(:add), x, 1, threads: 2).update(grid: 3))
        .to have_attributes(grid: [3, 1, 1], block: [2, 1, 1], threads: nil)
    end

    it "changes copies, memsets and conditions" do
      y = ints(0, 0)
      graph.add_memcpy(from: [1, 1], to: y).update(from: [2, 3])
      branch = graph.add_if(ints(0)).update(condition: ints(1))
      branch.body.add_memset(y).update(buffer: x, value: 4)
      graph.instantiate.run
      expect([x.to_a, y.to_a]).to eq([[4, 4], [2, 3]])
    end

    it "changes nothing when any part is refused" do
      node = graph.add_kernel(kernel(:add), x, 5, threads: 1, label: :old)
      expect { node.update(label: :new, args: [x, 0.5]) }.to raise_error(TypeError)
      expect do
        node.update(threads: 2, value: 1)
      end.to raise_error(ArgumentError, /no value: to update; it takes kernel:/)
      expect { node.update(colour: 1) }.to raise_error(ArgumentError, /unknown keyword: :colour/)
      expect(node).to have_attributes(label: :old, args: [x, 5], threads: 1)
    end
  end
end
