# frozen_string_literal: true

RSpec.describe "Host blocks that a call is using", :subprocess do
  # A pending release makes the call give up the GVL, and the other thread then takes the blocks away and collects.
  {
    "instantiate" => "graph.instantiate",
    "update" => "earlier.tap { _1.update!(graph) }",
    "embed" => "Graph.new.tap { _1.add_child(graph, label:) }.instantiate"
  }.to_a.product(["graph.destroy!", "graph.nodes.each { |node| node.update { log << :new } }"]) do |(name, call), theft|
    it "survive #{name} while another thread calls #{theft[/destroy!|update/]} and collects" do
      counts = value_from(<<~RUBY)
        Array.new(40) do
          log, go = [], false
          make = -> { Graph.new.tap { |fresh| 50.times { |index| fresh.add_host { log << index } } } }
          graph, earlier = elsewhere { [make.call, make.call.instantiate] }
          label = Object.new.tap { |it| it.define_singleton_method(:to_s) { Thread.pass || "child" } }
          elsewhere { 20.times { Buffer.new(16) } && nil }
          GC.start
          thief = Thread.new do
            Thread.pass until go
            #{theft}
            GC.start
            Array.new(20_000) { +"litter" }
          end
          Thread.pass
          go = true
          executable = nil
          refusal { executable = #{call} }
          thief.join && GC.start
          executable&.run && log.size
        end
      RUBY
      expect(counts.compact.tally).to match(50 => be > 10)
    end
  end
end
