# frozen_string_literal: true

RSpec.describe "The garbage collector", :subprocess do
  it "can run at every allocation, and compact, without harm" do
    expect(value_from(<<~RUBY)).to eq([[7], [3]])
      kernel(:add)
      GC.stress = true
      x, seen, calls = ints(3), PinnedBuffer.new(1, dtype: :int32), []
      graph = Graph.capture do |stream|
        stream.memcpy(from: x, to: seen)
        stream.host { calls << (seen[0] + 4) }
        stream.while_loop(x) { |body| add(body, x, CudaGraph.param(:step, -1)) }
      end
      executable = graph.clone.instantiate
      graph.nodes.last.body.nodes.map(&:args)
      GC.stress = false
      GC.compact
      executable.run
      [calls, seen.to_a]
    RUBY
  end

  it "can move every object that the extension refers to, with host blocks pending and a capture open" do
    expect(value_from(<<~RUBY)).to eq([[111], [:ran] * 4, ["label 1", :symbol], ["-e"] * 2, "mine", { step: 100 }])
      room = RUBY_VERSION < "3.2" ? :double_heap : :expand_heap
      move_all = -> { GC.verify_compaction_references(room => true, toward: :empty) }
      x, calls, step = ints(0), [], CudaGraph.param(:"st\#{"ep"}", 1)
      view = Buffer.wrap(x.address, 1, dtype: :int32, owner: [x])
      graph = Graph.capture do |stream|
        stream.host(label: "label \#{1}") { calls << :ran }
        move_all.call
        stream.launch(kernel(:add), view, step, threads: 1, label: :symbol)
      end
      executable, gate = graph.instantiate, hold
      executable.launch.set(step: 10).launch
      stream = Stream.default.host { calls << :ran }.host { raise IOError, "mine" }
      move_all.call
      executable.set(step: 100).launch && gate.close
      message = (stream.synchronize rescue $!.message)
      [x.to_a, calls, graph.nodes.map(&:label), graph.nodes.map { _1.source_location.path }, message, executable.params]
    RUBY
  end

  it "takes the host blocks of removed nodes and children, but none that a node, clone or executable still has" do
    expect(value_from(<<~RUBY)).to eq([%i[clone executable twice], %i[twice clone executable]])
      graph, alive, calls = Graph.new, ObjectSpace::WeakMap.new, []
      block_for = ->(name) { proc { calls << name }.tap { alive[_1] = name } }
      others = elsewhere do
        graph.remove(graph.add_host(&block_for[:removed]))
        child = Graph.new.tap { _1.add_host(&block_for[:in_child]) }
        graph.remove(graph.add_child(child)) && child.destroy!
        kept = %i[clone instantiate].zip(%i[clone executable]).map do |copy, name|
          node = graph.add_host(&block_for[name])
          graph.public_send(copy).tap { graph.remove(node) }
        end
        twice = block_for[:twice]
        graph.remove(Array.new(2) { graph.add_host(&twice) }.first) && kept
      end
      3.times { GC.start }
      [graph.instantiate, others.first.instantiate, others.last].each(&:run)
      [alive.values.sort, calls]
    RUBY
  end

  it "takes a host block that has been replaced, in a graph and in a large executable, and none of the others" do
    expect(value_from(<<~RUBY)).to eq([%i[first in_executable in_graph last], %i[first in_executable last]])
      alive, calls = ObjectSpace::WeakMap.new, []
      block_for = ->(name) { proc { calls << name }.tap { alive[_1] = name } }
      graph, executable = elsewhere do
        graph = Graph.capture { |stream| %i[first old last].each { stream.host(label: _1, &block_for[_1]) } }
        1000.times { graph.add_empty }
        executable = graph.instantiate.update_node(:old, &block_for[:in_executable])
        graph[:old].update(&block_for[:in_graph])
        [graph.remove(:first).remove(:last), executable]
      end
      3.times { GC.start }
      [alive.values.sort, executable.run && graph && calls]
    RUBY
  end

  # `step` adds 1 to x. The old objects go, and enough memory with them to force a release, between two steps.
  def collect_in_the_middle(step)
    value_from(<<~RUBY)
      require "#{Helpers::ROOT}/spec/support/libraries"
      %i[global thread_local relaxed].map do |mode|
        x, one, seen, old = ints(0), ints(1), ObjectSpace::WeakMap.new, []
        elsewhere do
          program, buffer, stream = CudaGraph.compile("__global__ void k(int* x) { ++*x; }"), ints(0), Stream.new
          graph = Graph.capture { |s| s.if_then(one) { |body| body.launch(program[:k], buffer, threads: 1) } }
          old.push(program, buffer, stream, graph, graph.instantiate.run(stream:), Event.new, PinnedBuffer.new(1))
          old.each { |object| seen[object] = true } && nil
        end
        step = ->(stream) { #{step} }
        Graph.capture(mode:) do |stream|
          step.call(stream)
          stream.if_then(one) do |body|
            step.call(body)
            old.clear && 3.times { GC.start }
            elsewhere { Device.current.free_memory }
            Buffer.new(128 << 20).destroy!
            step.call(body)
          end
          step.call(stream)
        end.instantiate.run
        [x[0], seen.keys.size]
      end
    RUBY
  end

  it "leaves each node its own graph, while graphs move, come and go" do
    expect(value_from(<<~RUBY)).to eq([*0.step(499, 10), *0...50, *0...500])
      room = RUBY_VERSION < "3.2" ? :double_heap : :expand_heap
      make = ->(label) { Graph.new.tap { |graph| graph.add_empty(label:) } }
      without_nodes = elsewhere { Array.new(50, &make) }
      kept = elsewhere { Array.new(500) { |label| make[label][0] }.each_slice(10).map(&:first) }
      GC.verify_compaction_references(room => true, toward: :empty)
      later = (without_nodes + Array.new(500, &make)).map { |graph| graph[0] }
      GC.compact
      (kept + later).map { |node| node.label.to_i }
    RUBY
  end

  it "can take old graphs, executables, buffers, streams, events and programs in the middle of a capture" do
    expect(collect_in_the_middle("add(stream, x, 1)")).to eq([[4, 0]] * 3)
  end

  it "can take them while the driver is capturing another library's work", :gpu do
    step = "copy = ints(0); Libraries::Driver.copy(stream.handle, x, copy); add(stream, copy, 1); " \
           "stream.foreign(x, copy) { |handle| Libraries::Driver.copy(handle, copy, x) }"
    expect(collect_in_the_middle(step)).to eq([[4, 0]] * 3)
  end

  { "with nothing else going on" => "nil", "while host blocks are pending" => "stream.host { sleep 0.002 }" }
    .each do |situation, work|
    it "lets a loop allocate, use and drop 100 times the card's memory #{situation}", :alone do
      expect(value_from(<<~RUBY, deadline: 110)).to eq(400)
        stream, quarter = Stream.new, Device.current.total_memory / 4
        400.times.count do
          #{work}
          stream.memset(Buffer.new(quarter).slice(0, 4), 1)
        end
      RUBY
    end
  end

  it "raises MemoryError, and does not wait for ever, when the memory is held behind a block that waits", :alone do
    expect(value_from(<<~RUBY)).to match([/cannot allocate \d+ bytes/, true])
      most = Device.current.free_memory * 2 / 3
      gate = hold
      elsewhere { Stream.default.memset(Buffer.new(most).slice(0, 4)) && nil }
      message = refusal { Buffer.new(most) }.message
      Thread.new { sleep(0.2) && gate.close }
      [message, Buffer.new(most).length == most]
    RUBY
  end

  # Left to pile up, each would take over 300 MB. The driver's executables take 44 MB each.
  {
    "clones" => ["graph.clone", 400], "parents" => ["Graph.new.add_child(graph)", 400],
    "executables" => ["graph.instantiate", 120], "pinned buffers" => ["PinnedBuffer.from(data, dtype: :uint8)", 120]
  }.each do |things, (make, count)|
    it "is told of the memory that #{things} hold, so dropping them does not fill the host's" do
      expect(value_from(<<~RUBY)).to be < (things == "executables" && CudaGraph.backend == :cuda ? 600 : 250)
        x, data = ints(0), "x" * (4 << 20)
        graph = Graph.capture { |stream| 10_000.times { stream.memset(x) } }
        #{make}
        before = resident_bytes
        #{count}.times { #{make} }
        (resident_bytes("VmHWM") - before) / 1e6
      RUBY
    end
  end
end
