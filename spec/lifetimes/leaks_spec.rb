# frozen_string_literal: true

RSpec.describe "Memory over a long run", :alone, :subprocess do
  # The megabytes by which the process and the device grow over `turns`, after a warm-up of a fifth as many.
  def growth(turns, setup, turn)
    value_from(<<~RUBY, deadline: 110)
      usage = -> { GC.start || [resident_bytes, -Device.current.synchronize.free_memory] }
      x, step = Buffer.new(32, dtype: :int32), kernel(:add)
      #{setup}
      turn = ->(index) { #{turn} }
      (-#{turns / 5}...0).each(&turn)
      before = usage.call
      #{turns}.times(&turn)
      usage.call.zip(before).map { |after, earlier| (after - earlier) / 1e6 }
    RUBY
  end

  let(:level) { match([be < 8, be < 8]) }
  let(:work) { "stream.launch(step, x, 1, threads: 1)" }

  it "stays level over 1,000,000 launches that nobody waits for" do
    expect(growth(1_000_000, "executable = GraphCapture.capture { |stream| #{work} }", "executable.launch")).to level
  end

  it "stays level over 100,000 cycles of capture, instantiate and destroy" do
    turn = "graph = Graph.capture { |stream| #{work} }; [graph.instantiate, graph].each(&:destroy!)"
    expect(growth(100_000, "", turn)).to level
  end

  it "stays level over 100,000 rebinds to fresh buffers" do
    turn = "fresh = Buffer.new(256, dtype: :int32); executable.rebind(x => fresh).launch; x = fresh"
    setup = "x = Buffer.new(256, dtype: :int32); executable = GraphCapture.capture { |stream| #{work} }"
    expect(growth(100_000, setup, turn)).to level
  end

  it "stays level over 300,000 nodes that are added to a graph and removed" do
    turn = "graph.remove(graph.add_host(after: :root, label: index) { index })"
    expect(growth(300_000, "graph = Graph.new; graph.add_empty(label: :root)", turn)).to level
  end

  it "stays level over 100,000 captures into one graph that are left early" do
    turn = "catch { |out| graph.capture(stream:) { 2.times { #{work} } && throw(out) } }"
    expect(growth(100_000, "graph, stream = Graph.new, Stream.new", turn)).to level
  end

  it "stays level over 100,000 distinct cache keys" do
    setup = "cache = Cache.new { |s, key| Buffer.new(256, dtype: :int32).tap { s.launch(step, _1, key, threads: 1) } }"
    expect(growth(100_000, setup, "cache.with(index) { |executable| executable.launch }")).to level
  end

  # Unfinished work holds memory too, so polling another stream keeps Ruby from running far ahead of the device.
  it "stays level over 20,000 streams that are used once and never waited for" do
    turn = <<~RUBY
      Stream.new.launch(kernel(:count_threads), x, threads: 1).destroy!
      pacer.launch(kernel(:count_threads), x, threads: 1) if (index % 200).zero?
      Thread.pass until pacer.completed?
    RUBY
    expect(growth(20_000, "pacer = Stream.new", turn)).to level
  end
end
