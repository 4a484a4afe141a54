# frozen_string_literal: true

# Ruby ignores a block that a method does not use, so its work would be lost without a word.
RSpec.describe "A block given to a method that takes none" do
  def refusal(advice) = raise_error(ArgumentError, a_string_including("takes no block", advice))

  it "is refused by parallel and switch" do
    expect { capture { |stream| stream.parallel { :work } } }.to refusal("each branch")
    expect { capture { |stream| stream.switch(ints(0), nil) { :work } } }.to refusal("each arm")
  end

  it "is refused by Graph.new and begin_capture" do
    stream = CudaGraph::Stream.new
    expect { CudaGraph::Graph.new { :work } }.to refusal("Graph.capture")
    expect { stream.begin_capture { :work } }.to refusal("Graph.capture")
    expect(stream).not_to be_capturing
  end

  it "is refused by Buffer.new, which does not fill as Array.new does" do
    expect { CudaGraph::Buffer.new(3) { |index| index } }.to refusal("from(Array.new")
  end
end
