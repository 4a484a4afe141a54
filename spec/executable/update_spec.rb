# frozen_string_literal: true

RSpec.describe "Updating an executable from a graph" do
  let(:x) { ints(0) }
  let(:y) { ints(0) }
  let(:executable) { capture { |stream| stream.memset(x, 1) && append(stream, x, 2, label: :second) }.instantiate }

  it "accepts other pointers, values, shapes and kernels" do
    wide = ints(0, 0)
    graph = capture { |stream| stream.memset(wide, 7) && add(stream, wide, 1) }
    expect do
      expect(executable.update(graph)).to have_attributes(success?: true, outcome: :success, reason: nil, node: nil)
    end
      .not_to change(executable, :handle)
    expect([executable.run && wide.to_a, x[0], executable.source_graph]).to eq([[8, 8], 0, graph])
  end

  it "accepts other copy sizes, host data, memset widths and host blocks" do
    calls = []
    build = lambda do |data, dtype, name|
      to = CudaGraph::Buffer.new(data.length + 1, dtype:)
      [to, capture do |s|
             s.memset(to, 9) && s.memcpy(from: data, to: to.slice(1, data.length)) && s.host do
               calls << name
             end
           end]
    end
    updated = build.call([1], :int32, :old).last.instantiate
    results = [[[2, 3], :uint8], [[4], :int64], [[], :int16], [[5], :int16]].map do |data, dtype|
      to, graph = build.call(data, dtype, dtype)
      updated.update!(graph) && updated.run && to.to_a
    end
    expect([results, calls]).to eq([[[9, 2, 3], [9, 4], [9], [9, 5]], %i[uint8 int64 int16 int16]])
  end

  it "accepts changes in bodies, children, conditions and scratch" do
    build = lambda do |condition, value, length|
      capture do |stream|
        stream.scratch(length, dtype: :int32) do |scratch|
          stream.embed(capture { |child| child.memset(scratch, value) })
          stream.if_then(condition) do |body|
            body.launch(kernel(:add_from), x, scratch.slice(length - 1, 1), threads: 1)
          end
        end
      end
    end
    updated = build.call(ints(0), 1, 1).instantiate.launch
    [[ints(1), 20, 1000], [CudaGraph::Condition.new(default: 1), 300, 2], [CudaGraph::Condition.new, 4000, 2]]
      .each { |settings| updated.update!(build.call(*settings)) && updated.launch }
    expect(x[0]).to eq(320)
  end

  it "accepts other events" do
    old, new = Array.new(2) { CudaGraph::Event.new }
    updated = capture { |stream| stream.record(old, external: true) }.instantiate
    updated.update!(capture { |stream| stream.record(new, external: true) })
    holding { expect(updated.launch && [old.completed?, new.completed?]).to eq([true, false]) }
  end

  {
    node_count: [->(s) { s.memset(y, 1) && append(s, y, 2) && append(s, y, 3) }, 2, /has 3 nodes but .* has 2/],
    edges: [lambda { |s|
              s.parallel(->(a) { a.memset(x) }, lambda { |b|
                                                  append(b, y, 2)
                                                })
            }, 1, /after nodes \[\].*after nodes \[0\]/],
    node_type: [->(s) { s.memset(y, 1) && s.memset(y, 2) }, 1, /is of type :memset.*"second".*is of type :kernel/]
  }.each do |reason, (work, id, message)|
    it "refuses other #{reason}, and the old work still runs" do
      graph = capture { |stream| instance_exec(stream, &work) }
      expect(executable.update(graph))
        .to have_attributes(success?: false, outcome: :topology_changed, reason:, node: graph[id], message:)
      expect { executable.update!(graph) }.to raise_error(CudaGraph::UpdateError, message)
      expect([executable.run && x[0], y[0]]).to eq([12, 0])
    end
  end

  it "refuses another copy direction, naming both source lines", :source_lines do
    old = capture { |stream| stream.memcpy(from: x, to: y) }
    new = capture { |stream| stream.memcpy(from: [1], to: y) }
    lines = /#{__FILE__}:#{__LINE__ - 1}, copies host_to_device.*#{__FILE__}:#{__LINE__ - 2}, copies device_to_device/
    expect(old.instantiate.update(new)).to have_attributes(outcome: :topology_changed, reason: :copy_direction,
                                                           message: lines)
  end

  it "finds a mismatch inside a body" do
    old, new = [1, 2].map { |count| capture { |s| s.while_loop(x) { |body| count.times { body.memset(x) } } } }
    expect(old.instantiate.update(new)).to have_attributes(reason: :node_count, node: new[0].body[1])
  end

  it "takes the first graph's nodes, and the new one's, afterwards" do
    first = executable.source_graph
    second = capture { |stream| stream.memset(y, 3) && append(stream, y, 4) }
    executable.update!(second)
    executable.update_node(first[0], value: 5).update_node(second[1], args: [y, 6]).run
    expect(y[0]).to eq(56)
  end

  describe "#recapture" do
    it "updates in place when it can" do
      result = executable.recapture { |stream| stream.memset(y, 3) && append(stream, y, CudaGraph.param(:digit, 4)) }
      expect([result.success?, result.reinstantiated?, executable.params]).to eq([true, false, { digit: 4 }])
      expect(executable.run && y[0]).to eq(34)
    end

    it "instantiates again when it must, after the launches already queued" do
      holding(slow = CudaGraph::Stream.new) do
        executable.launch(stream: slow)
        expect(executable.recapture { |stream| append(stream, x, 3) }).to be_success.and be_reinstantiated
        executable.launch(stream: CudaGraph::Stream.new)
      end
      expect([x[0], executable.node_count, executable.launch_count]).to eq([123, 1, 2])
    end

    it "keeps a disabled node disabled, in place or not" do
      executable.disable(:second).recapture { |stream| stream.memset(x, 3) && append(stream, x, 4, label: :second) }
      expect(executable.run && x[0]).to eq(3)
      executable.recapture { |s| s.memset(x, 5) && append(s, x, 6) && append(s, x, 7, label: :second) }
      expect([executable.run && x[0], executable.enable(:second).run && x[0]]).to eq([56, 567])
    end

    it "changes nothing if the block raises" do
      expect { executable.recapture { raise IOError } }.to raise_error(IOError)
      expect(executable.run && x[0]).to eq(12)
    end
  end
end
