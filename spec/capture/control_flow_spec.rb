# frozen_string_literal: true

RSpec.describe "Control flow" do
  let(:x) { ints(0) }
  let(:flag) { ints(0) }

  def digit(value) = ->(stream) { append(stream, x, value) }

  def results(graph, values)
    executable = graph.instantiate
    values.map { |value| x.write([0]) && flag.write([value]) && executable.launch && x[0] }
  end

  context "when driven by a buffer" do
    it "runs an if's body for any nonzero value" do
      graph = capture { |stream| stream.if_then(flag, &digit(1)) && append(stream, x, 9) }
      expect([results(graph, [1, 0, -5]), graph[0].type]).to eq([[19, 9, 19], :if])
    end

    it "runs the else body for zero" do
      expect(results(capture { |stream| stream.if_then(flag, otherwise: digit(2), &digit(1)) }, [7, 0])).to eq([1, 2])
    end

    it "tests a loop before every turn, the first included" do
      graph = capture { |stream| stream.while_loop(flag) { |body| append(body, x, 4) && add(body, flag, -1) } }
      expect([results(graph, [3, 0, 1]), graph[0].type]).to eq([[444, 0, 4], :while])
    end

    it "tests a loop only after all the branches of its body" do
      graph = capture { |s| s.while_loop(flag) { |body| body.parallel(digit(4), ->(b) { add(b, flag, -1) }) } }
      expect(results(graph, [2])).to eq([44])
    end

    it "runs a switch's arm by index, and none out of range" do
      graph = capture { |stream| stream.switch(flag, digit(1), nil, digit(3)) }
      expect([results(graph, [0, 1, 2, 3, -1]), graph[0].type]).to eq([[1, 0, 3, 0, 0], :switch])
    end

    it "reads what an earlier node wrote, in a PinnedBuffer too" do
      pinned = pinned_ints(0)
      replay { |stream| stream.host { pinned.write([1]) } && stream.if_then(pinned, &digit(5)) }
      expect(x[0]).to eq(5)
    end

    it "nests loops, switches and ifs" do
      inner = ints(0)
      twice = ->(arm) { arm.memset(inner, 2) && arm.while_loop(inner) { |b| append(b, x, 2) && add(b, inner, -1) } }
      graph = capture do |stream|
        stream.while_loop(flag) do |body|
          add(body, flag, -1)
          body.switch(flag, ->(arm) { arm.if_then(flag, otherwise: digit(7)) }, digit(1), twice)
        end
      end
      expect(results(graph, [4])).to eq([2217])
    end

    it "copies and sets in a body, to and from the host" do
      out = pinned_ints(0, 0)
      wide = CudaGraph::Buffer.new(2, dtype: :int64)
      replay do |stream|
        stream.if_then(ints(1)) do |body|
          body.memcpy(from: [6], to: x)
          body.memcpy(from: x, to: out.slice(0, 1))
          body.memcpy(from: [7], to: out.slice(1, 1))
          body.memset(wide, -(2**40))
        end
      end
      expect([out.to_a, wide.to_a]).to eq([[6, 7], [-(2**40)] * 2])
    end

    it "refuses a condition that is not one int32" do
      capture do |stream|
        expect { stream.if_then(true) }.to raise_error(TypeError, /read on the device/)
        expect { stream.if_then(floats(1)) }.to raise_error(TypeError, /1 int32/)
        expect { stream.if_then(ints(1, 1)) }.to raise_error(ArgumentError, /slice/)
        expect { stream.switch(flag) }.to raise_error(ArgumentError, /arms/)
      end
    end
  end

  context "when driven by a Condition" do
    let(:condition) { CudaGraph::Condition.new }

    def set(stream, value) = stream.launch(kernel(:set_condition), condition, value, threads: 1)

    it "follows what a kernel sets" do
      graphs = [0, 1].map do |value|
        capture do |s|
          set(s, value) && s.if_then(condition, otherwise: digit(2), &digit(1))
        end
      end
      graphs << capture { |stream| set(stream, 1) && stream.switch(condition, digit(3), digit(4)) }
      graphs.each { |graph| graph.instantiate.run }
      expect(x[0]).to eq(214)
    end

    it "resets to its default at each launch" do
      looping = CudaGraph::Condition.new(default: 1)
      graph = capture do |stream|
        stream.while_loop(looping) { |b| append(b, x, 3) && b.launch(kernel(:count_down), looping, flag, threads: 1) }
      end
      expect(results(graph, [2, 3, 1])).to eq([33, 333, 3])
    end

    it "can be set outside the body that tests it" do
      graph = capture { |s| set(s, 1) && s.if_then(flag) { |body| body.if_then(condition, &digit(8)) } }
      expect(results(graph, [1, 0])).to eq([8, 0])
    end

    it "drives only one node" do
      capture do |stream|
        stream.if_then(flag) { |body| body.if_then(condition) }
        expect { stream.while_loop(condition) }.to raise_error(CudaGraph::InvalidOperationError, /drives one node/)
      end
    end

    it "must drive a node in order to be set" do
      expect { capture { |s| set(s, 1) }.validate! }.to raise_error(CudaGraph::InvalidOperationError, /drives no/)
      expect { set(CudaGraph::Stream.default, 1) }.to raise_error(CudaGraph::CaptureError, /only inside/)
    end
  end

  describe "a body" do
    it "is filled by capture and explicitly, in either order" do
      graph = CudaGraph::Graph.new
      first, second = graph.add_if(flag, otherwise: true).bodies
      first.capture(after: add_append(first, x, 1), &digit(2))
      add_append(second.capture(&digit(3)), x, 4, after: second[0])
      expect(results(graph, [1, 0])).to eq([12, 34])
    end

    it "is explicit for loops and switches too" do
      graph = CudaGraph::Graph.new
      body = graph.add_while(flag).body
      body.add_switch(flag, 2, after: body.add_kernel(kernel(:add), flag, -1, threads: 1))
          .bodies.each_with_index { |arm, index| add_append(arm, x, index + 5) }
      expect(results(graph, [3])).to eq([65])
    end

    it "can be filled while its parent is still capturing" do
      graph = capture do |stream|
        body = stream.if_then(flag).body
        append(stream, x, 3)
        body.capture(after: add_append(body, x, 1), &digit(2))
      end
      expect(results(graph, [1])).to eq([123])
    end

    it "is an edit of its graph, but not of a clone" do
      graph = capture { |stream| stream.if_then(flag, &digit(1)) }
      copy = graph.clone
      graph.instantiate
      add_append(graph[0].body, x, 2, after: graph[0].body[0])
      expect([graph.instantiated?, results(graph, [1]), results(copy, [1])]).to eq([false, [12], [1]])
    end

    it "stays valid while it is held" do
      body = elsewhere do
        capture { |s| s.if_then(flag, &digit(1)) }.then do |graph|
          graph[0].body.tap do
            graph.destroy!
          end
        end
      end
      GC.start
      add_append(body, x, 2, after: body[0])
      expect(results(body, [0])).to eq([12])
    end

    it "refuses the outer stream" do
      capture do |outer|
        expect { outer.if_then(flag) { outer.memset(x) } }.to raise_error(CudaGraph::CaptureError, /outer stream/)
      end
    end

    it "refuses host blocks and external events at the line that adds them, in a child too" do
      event = CudaGraph::Event.new
      with_host = capture { |stream| stream.embed(capture { |inner| inner.host { nil } }) }
      body = capture { |stream| stream.while_loop(flag) }[0].body
      body.capture do |stream|
        [-> { stream.host { nil } }, -> { stream.record(event, external: true) },
         -> { stream.wait(event, external: true) }, -> { stream.embed(with_host) }]
          .each { |verb| expect(&verb).to raise_error(CudaGraph::CaptureError, /body .* cannot hold/) }
      end
      expect { body.add_host { nil } }.to raise_error(CudaGraph::CaptureError, /host block/)
    end

    it "takes its node with it if it raises" do
      graph = capture do |stream|
        append(stream, x, 1)
        expect { stream.if_then(flag, otherwise: ->(_) { raise IOError }, &digit(9)) }.to raise_error(IOError)
        append(stream, x, 2)
      end
      expect([graph.node_count, graph.root_node_count, results(graph, [1])]).to eq([2, 1, [12]])
    end
  end

  it "lets a graph with a loop and scratch be cloned, embedded twice and instantiated twice" do
    looping = CudaGraph::Condition.new(default: 1)
    original = capture do |stream|
      stream.scratch(1, dtype: :int32) do |left|
        stream.memset(left, 3)
        stream.while_loop(looping) do |body|
          body.launch(kernel(:add_from), x, left, threads: 1)
          body.launch(kernel(:count_down), looping, left, threads: 1)
        end
      end
      append(stream, x, 0)
    end
    twice = capture { |stream| stream.embed(original) && stream.embed(original.clone) }
    executables = [original, original, original.clone, twice, twice].map(&:instantiate)
    expect(executables.map { |executable| x.write([0]) && executable.launch && x[0] }).to eq([60, 60, 60, 660, 660])
  end
end
