# frozen_string_literal: true

RSpec.describe "Pictures" do
  let(:x) { ints(0) }
  let(:graph) do
    child = capture { |stream| stream.memset(x, 7) }
    capture(name: "whole") do |stream|
      stream.launch(kernel(:add), x, 1, grid: [2, 3], block: 32, shared_memory: 8, label: :first)
      stream.if_then(x, otherwise: true) { |body| body.embed(child) }
      stream.memcpy(from: x, to: pinned_ints(0))
    end
  end
  let(:hostile) { CudaGraph::Graph.new.tap { |g| g.add_empty(label: %(a"]; --> <b>&lt; \\N `x` %%\n#1\0\xFF)) } }

  %i[to_dot to_mermaid].each do |form|
    it "#{form} shows kernel names, shapes, sizes and nested bodies" do
      expect(graph.public_send(form)).to include(
        "whole", "first", "kernel add", "grid 2x3, block 32, 8 bytes shared", "1 int32 (4 bytes), device to host",
        "1 int32 (4 bytes) to 7", "then", "else", "child"
      )
    end

    it "#{form} shows source lines", :source_lines do
      expect(graph.public_send(form)).to include("pictures_spec.rb:#{graph[0].source_location.lineno}")
    end
  end

  it "draws each edge, and an arrow into each nested graph" do
    expect(graph.to_dot.scan(/(\w+) -> (\w+)/).map { |ends| ends.join(" ") })
      .to contain_exactly("n0 n1", "n1 n2", "n1 n1_0_0", "n1 n1_1_", "n1_0_0 n1_0_0_0_0")
    expect(graph.to_mermaid.scan(/\w+ -\.?-> \w+/))
      .to contain_exactly("n0 --> n1", "n1 --> n2", "n1 -.-> n1_0", "n1 -.-> n1_1", "n1_0_0 -.-> n1_0_0_0")
  end

  it "shows a node's section as text, in optimized graphs too" do
    sectioned = capture { |stream| stream.section(:outer) { stream.section(%(<b>"\e)) { add(stream, x, 1) } } }
    [sectioned, sectioned.instantiate(optimize: true).optimized_graph].each do |drawn|
      expect(drawn.to_dot).to include('\nin outer/<b>\"\\\\e')
      expect(drawn.to_mermaid).to include("<br>in outer/#60;b#62;#34;#92;e")
    end
  end

  it "keeps a label as text in DOT" do
    expect(hostile.to_dot).to include('label="a\"]; --> <b>&amp;lt; \\\\N `x` %%\n#1\\\\x00�\nempty')
  end

  it "hides Mermaid's own direction statement and mathematics in a label" do
    graph = CudaGraph::Graph.new.tap { |fresh| fresh.add_empty(label: "direction LR $$x$$") }
    expect(graph.to_mermaid).to include("direction#32;LR #36;#8203;#36;x#36;#8203;#36;")
  end

  it "keeps a label as text in Mermaid" do
    text = hostile.to_mermaid[/n0\["(.*?)<br>empty/, 1]
    expect(text.gsub(/#\d+;|<br>/, "")).to match(/\A[a-zA-Z0-9 ]*\z/)
    expect(text.gsub("<br>", "\n").gsub(/#(\d+);/) { Regexp.last_match(1).to_i.chr("UTF-8") })
      .to eq(%(a"]; --> <b>&lt; \\N `x` %%\n#1\\x00�))
  end
end
