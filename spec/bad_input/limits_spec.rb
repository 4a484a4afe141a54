# frozen_string_literal: true

RSpec.describe "Limits", :subprocess do
  let(:measuring) do
    <<~RUBY
      # The message, and the megabytes by which the process's peak rose on the way to it.
      def refused
        before = resident_bytes("VmHWM")
        yield
      rescue CudaGraph::Error, ArgumentError => e
        [e.message, (resident_bytes("VmHWM") - before) / 1e6]
      end
    RUBY
  end

  it "allow 1,000,000 nodes in a graph, which runs" do
    expect(value_from(<<~RUBY, deadline: 100)).to eq([1_000_000, 1_000_000, 1000])
      x = ints(0)
      graph, last = Graph.new, nil
      1000.times do
        last = graph.add_kernel(kernel(:add), x, 1, threads: 1, after: last)
        999.times { last = graph.add_empty(after: last) }
      end
      [graph.node_count, graph.instantiate.run.node_count, x[0]]
    RUBY
  end

  [false, true].each do |optimize|
    it "keep the order of a fan too wide for a GPU to run at once, with optimize: #{optimize}" do
      buffer = ints(*[9] * 3000)
      cells = Array.new(buffer.length) { |index| buffer.slice(index, 1) }
      result = ints(*[0] * buffer.length)
      digit = CudaGraph.param(:digit, 2)
      graph = capture do |stream|
        stream.memset(buffer, 0)
        stream.parallel(cells.map { |cell| ->(branch) { append(branch, cell, 1) && append(branch, cell, digit) } })
        stream.memcpy(from: buffer, to: result)
      end
      executable = graph.instantiate(optimize:)
      expect([executable.run && result.to_a.tally, executable.set(digit: 3).run && result.to_a.tally])
        .to eq([{ 12 => 3000 }, { 13 => 3000 }])
    end
  end

  it "refuse a graph that doubles by embedding, without expanding it" do
    expect(value_from(<<~RUBY)).to match([/at most 4000000 nodes/, be < 20, 20])
      #{measuring}
      graph, doublings = Graph.new.tap(&:add_empty), 0
      double = -> { graph = Graph.capture { |stream| 2.times { stream.embed(graph) } } }
      [*refused { 30.times { double.call && doublings += 1 } }, doublings]
    RUBY
  end

  {
    "empty bodies" => ["graph.add_switch(ints(0), 1024)", /at most 4000000 nodes/, 11],
    "edges" => ["fan = Array.new(300) { graph.add_empty }; 300.times { graph.add_empty(after: fan) }",
                /at most 100000000 edges/, 10],
    "kernel arguments" => ['big = CudaGraph.compile("struct S { char c[4000]; }; __global__ void big(S s) {}")[:big]
                            4.times { graph.add_kernel(big, "x" * 4000, threads: 1) }',
                           /at most 4 GiB of kernel arguments/, 18]
  }.each do |what, (seed, message, doublings)|
    it "count the #{what} that embedding multiplies" do
      expect(value_from(<<~RUBY)).to match([message, be < 20, doublings])
        #{measuring}
        graph, doublings = Graph.new, 0
        #{seed}
        double = -> { graph = Graph.capture { |stream| 2.times { stream.embed(graph) } } }
        [*refused { 30.times { double.call && doublings += 1 } }, doublings]
      RUBY
    end
  end

  it "count what is in a body, for as long as its conditional is in the graph" do
    expect(value_from(<<~RUBY)).to match([*[/at most 4000000 nodes/] * 2, nil, nil, nil])
      holding = ->(count, child) { Graph.new.tap { |graph| count.times { graph.add_child(child) } } }
      graph = holding.call(3999, holding.call(999, Graph.new))
      conditional = graph.add_switch(ints(0), 998)
      body = conditional.body.tap(&:add_empty)
      edits = [-> { body.add_empty }, -> { graph.add_empty }, -> { graph.remove(conditional) },
               -> { 2000.times { body.add_empty } }, -> { 1000.times { graph.add_empty } }]
      edits.map { |edit| refusal(&edit)&.message }
    RUBY
  end

  it "refuse the child that is one too many, in a body too, and take it once another has gone" do
    expect(value_from(<<~RUBY)).to match(([[/at most 4000000 nodes/, be < 20]] * 2) << 4)
      #{measuring}
      thousand = ->(&add) { Graph.new.tap { |graph| 1000.times { add.call(graph) } } }
      small = thousand.call(&:add_empty)
      million = thousand.call { |graph| graph.add_child(small) }
      graph = Graph.new
      children = Array.new(3) { graph.add_child(million) }
      body = graph.add_if(ints(0)).body
      refusals = [refused { graph.add_child(million) }, refused { body.add_child(million) }]
      graph.remove(children.first)
      body.add_child(million)
      refusals << (graph.node_count + body.node_count)
    RUBY
  end

  it "allow bodies and children 32 deep, even on a Fiber's small stack, and refuse 33" do
    expect(value_from(<<~RUBY)).to match([[[1], /at most 32 deep/], [[2], /at most 32 deep/]])
      x, one = ints(0), ints(1)
      bodies = ->(stream, depth) { depth.zero? ? add(stream, x, 1) : stream.if_then(one) { bodies[_1, depth - 1] } }
      children = lambda do |stream, depth|
        depth.zero? ? add(stream, x, 1) : stream.embed(Graph.capture { children[_1, depth - 1] })
      end
      Fiber.new do
        [bodies, children].map do |nest|
          Graph.capture { nest[_1, 32] }.clone.tap(&:to_dot).instantiate.run
          [x.to_a, refusal { Graph.capture { nest[_1, 33] } }.message]
        end
      end.resume
    RUBY
  end

  { "32 deep" => [32, 1], "10,000 long" => [1, 10_000] }.each do |size, (depth, length)|
    it "let a graph #{size} be drawn, matched, optimized, updated, profiled and dropped on a Fiber's small stack" do
      expect(value_from(<<~RUBY)).to eq([[true, true, true], depth + length + 1, [2]])
        require "cuda_graph/rspec"
        extend Matchers
        x, one = ints(0), ints(1)
        nest = lambda do |stream, depth|
          next stream.if_then(one) { nest[_1, depth - 1] } if depth.positive?

          #{length}.times { stream.memset(x, 1, label: :early) }
          stream.launch(kernel(:add), x, 1, threads: 1, label: :late)
        end
        Fiber.new do
          graph = Graph.capture { nest[_1, #{depth}] }
          executable = graph.instantiate(optimize: true).tap { _1.update!(graph.clone) }
          shown = [graph.to_mermaid, executable.optimized_graph.to_dot].map { _1.include?("late") }
          timed = executable.profile(runs: 1).nodes.length
          ordered = run_node(:early).before(:late).matches?(graph)
          [executable, graph].each(&:destroy!)
          [[*shown, ordered], timed, x.to_a]
        end.resume
      RUBY
    end
  end

  it "refuse a source of over 64 MiB, and a binary of over 1 GiB without reading it" do
    expect(value_from(<<~RUBY)).to match([*[[/over the limit of 64 MiB/, be < 20]] * 3, [/limit of 1024 MiB/, be < 20]])
      #{measuring}
      require "tempfile"
      sparse = lambda do |extension, bytes|
        Tempfile.create(["large", extension]) { |file| file.truncate(bytes) && refused { CudaGraph.load(file.path) } }
      end
      half = " " * ((32 << 20) + 1)
      [refused { CudaGraph.compile(half, headers: { "half.h" => half }) }, sparse[".cu", (64 << 20) + 1],
       sparse[".ptx", (64 << 20) + 1], sparse[".cubin", (1 << 30) + 1]]
    RUBY
  end

  it "allow a switch 1,024 arms, and refuse one more" do
    graph = CudaGraph::Graph.new
    expect(graph.add_switch(ints(0), 1024).bodies.size).to eq(1024)
    expect { graph.add_switch(ints(0), 1025) }.to raise_error(ArgumentError, /1 to 1024 arms/)
  end

  it "refuse a buffer or scratch larger than the card, and carry on" do
    expect(value_from(<<~RUBY)).to match([*[[/cannot allocate \d+ bytes|more than any device/, be < 20]] * 3, [5]])
      #{measuring}
      x, more = ints(5), Device.current.total_memory + 1
      [refused { Buffer.new(more) }, refused { Buffer.new(2**62, dtype: :float64) },
       refused { GraphCapture.capture { |stream| stream.scratch(more) { stream.memset(_1) } } }, x.to_a]
    RUBY
  end

  it "give the simulator 4 GiB for each card, and as much pinned memory", :simulator do
    expect(value_from(<<~RUBY)).to match([/simulated device has 0 free/, /page-locked host memory has 0 free/])
      [Buffer, PinnedBuffer].map { |type| type.new(4 << 30).then { |all| refusal { type.new(1) }.message.tap { all } } }
    RUBY
  end
end
