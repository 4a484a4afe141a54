# frozen_string_literal: true

RSpec.describe "Queries" do
  let(:x) { ints(0) }
  let(:child) { capture { |stream| append(stream, x, 2, label: :inner) } }
  let(:graph) do
    capture(name: "whole") do |stream|
      append(stream, x, 1, label: :first)
      stream.embed(child, label: :child)
      stream.if_then(x, label: :choice) { |body| append(body, x, 3) }
    end
  end

  describe "Node#graph" do
    it "is the graph, body, child or clone that holds the node" do
      body = graph[:choice].body
      copy = graph.clone
      expect(graph[:first].graph).to be(graph)
      expect([body[0], graph[:child].child[0], copy[0]].map(&:graph)).to eq([body, child, copy])
    end

    it "outlives every other reference to the graph, and says when that is destroyed" do
      node = elsewhere { capture(name: "kept") { |stream| append(stream, x, 4) }[0] }
      GC.start
      node.graph.instantiate.run
      expect([node.graph.name, x[0]]).to eq(["kept", 4])
      node.graph.destroy!
      expect(node.graph).to be_destroyed
    end
  end

  describe "GraphExecutable#enabled?" do
    [false, true].each do |optimize|
      it "follows disable and enable, through an update, with optimize: #{optimize}" do
        executable = graph.instantiate(optimize:).disable(:first).disable(child[0]).enable(:first)
        executable.update!(graph.clone)
        expect([graph[:first], :inner, :choice].map { executable.enabled?(_1) }).to eq([true, false, true])
        expect(executable.run && x[0]).to eq(13)
      end
    end

    it "is each executable's own, and refuses a node that it lacks" do
      graph.instantiate.disable(:first)
      expect(graph.instantiate.enabled?(:first)).to be(true)
      expect { graph.instantiate.enabled?(:absent) }.to raise_error(ArgumentError, /labelled "absent"/)
    end
  end

  describe "an event's flags" do
    it "are those that it was made with, also when it is read from a node" do
      [true, false].repeated_permutation(2) do |blocking, disable_timing|
        event = CudaGraph::Event.new(blocking:, disable_timing:)
        expect([event, CudaGraph::Graph.new.add_event_record(event).event])
          .to all(have_attributes(blocking?: blocking, timing_disabled?: disable_timing))
      end
    end
  end
end
