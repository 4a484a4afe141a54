# frozen_string_literal: true

RSpec.describe "Random changes to an executable" do
  it "give the results of fresh captures, with launches in flight" do
    25.times do |seed|
      model = ChangingModel.new(Random.new(seed))
      changed, fresh = Array.new(2) { model.buffers }
      executable = CudaGraph::GraphCapture.capture { |stream| model.record(stream, changed) }
      streams = [CudaGraph::Stream.default, CudaGraph::Stream.new(non_blocking: true)].cycle
      references = holding(at_most: 0.1) do
        Array.new(16) do
          executable.launch(stream: streams.next)
          capture { |stream| model.record(stream, fresh, resolved: true) }.tap { model.change(executable, changed) }
        end
      end
      references.each { |graph| graph.instantiate.launch }
      expect([seed, changed.map(&:to_a)]).to eq([seed, fresh.map(&:to_a)])
    end
  end
end
