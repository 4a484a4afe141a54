# frozen_string_literal: true

require "spec_helper"

RSpec.describe "foreign work" do
  let(:driver) { Libraries::Driver }
  let(:x) { ints(1) }
  let(:y) { ints(0) }

  it "is refused on the simulator, where a handle still reads", :simulator do
    graph = capture do |s|
      expect { s.foreign(x) { raise "not reached" } }.to raise_error(CudaGraph::UnsupportedError, /tag .* :gpu/)
      expect(s.handle).to be_positive
    end
    expect(graph.node_count).to eq(0)
  end

  it "needs a block, and buffers" do
    expect { CudaGraph::Stream.new.foreign(x) }.to raise_error(ArgumentError, /needs a block/)
    expect { CudaGraph::Stream.new.foreign(1) { nil } }.to raise_error(TypeError, /must be a CudaGraph::Buffer/)
  end

  context "on a GPU", :gpu do
    # Leaves 123 in x and 12 in y, if the copy runs between the kernels.
    def sandwich(stream)
      append(stream, x, 2)
      yield
      append(stream, x, 3)
    end

    def expect_sandwich(graph)
      expect([graph.nodes.map(&:type), x.to_a, y.to_a]).to eq([%i[kernel foreign kernel], [1], [0]])
      graph.instantiate.run
      expect(x.to_a + y.to_a).to eq([123, 12])
    end

    %i[global thread_local relaxed].each do |mode|
      it "is captured in order, in a foreign block in mode #{mode}" do
        expect_sandwich(capture(mode:) { |s| sandwich(s) { s.foreign(x, y) { |handle| driver.copy(handle, x, y) } } })
      end
    end

    it "is captured from a handle that is read during the capture" do
      expect_sandwich(capture { |s| sandwich(s) { driver.copy(s.handle, x, y) } })
    end

    it "is captured from a handle that was read before" do
      handle = (stream = CudaGraph::Stream.new).handle
      stream.begin_capture
      sandwich(stream) { driver.copy(handle, x, y) }
      expect_sandwich(stream.end_capture)
    end

    it "is in the section that it was queued in" do
      graph = capture do |s|
        driver.copy(s.handle, x, y)
        s.section(:handle) { driver.copy(s.handle, x, y) }
        s.section(:block) { s.foreign(x, y) { |handle| driver.copy(handle, x, y) } }
        driver.copy(s.handle, x, y)
      end
      expect(graph.nodes.map(&:section)).to eq([nil, "handle", "block", nil])
    end

    it "is captured from a wrapped stream" do
      x
      handle = driver.create("cuStreamCreate", 1)
      stream = CudaGraph::Stream.wrap(handle)
      expect_sandwich(capture(stream:) { |s| sandwich(s) { driver.copy(handle, x, y) } })
      stream.destroy!
      expect(driver.call("cuStreamDestroy_v2", handle)).to eq(0)
    end

    it "has the stream's context current, on a thread that had none and on one that had another" do
      stream = CudaGraph::Stream.new
      current = -> { driver.create("cuCtxGetCurrent") }
      ours = stream.synchronize && current.call
      theirs = driver.create("cuCtxCreate_v2", 0, 0).tap { driver.create("cuCtxPopCurrent_v2") }
      seen = [0, theirs].map do |context|
        elsewhere do
          driver.call("cuCtxSetCurrent", context)
          inside = nil
          stream.foreign { inside = current.call }
          [inside, current.call].tap { driver.call("cuCtxSetCurrent", 0) }
        end
      end
      expect(seen).to eq([[ours, ours], [ours, theirs]])
      expect(driver.call("cuCtxDestroy_v2", theirs)).to eq(0)
    end

    it "counts the nodes inside, and draws them" do
      graph = capture { |s| s.foreign(x, label: :theirs) { |handle| 3.times { driver.fill(handle, x, 7) } } }
      expect(graph).to have_attributes(node_count: 3, root_node_count: 1, to_dot: include("3 memset"))
      expect([graph.instantiate.node_count, graph[:theirs].buffers, graph.handle]).to match([3, [x], be_positive])
    end

    it "adds nothing for a handle that nothing was queued on" do
      graph = capture do |s|
        s.handle
        sandwich(s) { s.foreign { nil } }
      end
      graph.instantiate.run
      expect([graph.node_count, x.to_a]).to eq([2, [123]])
    end

    it "is captured in branches, bodies and forked streams" do
      outs = Array.new(4) { ints(0) }
      replay do |s|
        s.parallel(*outs.first(2).map { |out| ->(branch) { driver.copy(branch.handle, x, out) } })
        s.if_then(x) { |body| driver.copy(body.handle, outs[1], outs[2]) }
        fork = CudaGraph::Stream.new.wait(CudaGraph::Event.new.tap { |event| s.record(event) })
        driver.copy(fork.handle, outs[2], outs[3])
        s.wait(CudaGraph::Event.new.tap { |event| fork.record(event) })
      end
      expect(outs.flat_map(&:to_a)).to eq([1, 1, 1, 1])
    end

    it "keeps its buffers alive" do
      graph = capture { |s| s.foreign(x, y) { |handle| driver.copy(handle, x, y).then { x.destroy! } } }
      free_memory
      others = Array.new(8) { ints(9) }
      graph.instantiate.run
      expect([y.to_a, others.flat_map(&:to_a).uniq]).to eq([[1], [9]])
    end

    it "runs at once outside a capture, and reads wait for it" do
      stream = CudaGraph::Stream.new(non_blocking: true)
      stream.launch(kernel(:churn), CudaGraph::Buffer.new(1, dtype: :uint32), 5_000_000, threads: 1)
      expect(stream.foreign(x) { |handle| driver.fill(handle, x, 5) }).to be(stream)
      expect(x.to_a).to eq([5])
    end

    it "lets the block allocate, compile, collect and multiply" do
      product = floats(0)
      replay do |s|
        s.foreign(x) do |handle|
          driver.fill(handle, x, 4)
          [ints(1), capture { |other| append(other, y, 1) }.instantiate].each(&:destroy!)
          CudaGraph.compile("__global__ void fresh() {}")
          GC.start
        end
        s.gemm(floats(2), floats(3), product, m: 1, n: 1, k: 1)
      end
      expect(x.to_a + product.to_a).to eq([4, 6])
    end

    it "lets other threads read and wait" do
      seen = nil
      replay do |s|
        driver.fill(s.handle, x, 4)
        seen = elsewhere { [add(CudaGraph::Stream.default, y, 2).synchronize && y.to_a, x.to_a] }
      end
      expect([seen, x.to_a]).to eq([[[2], [1]], [4]])
    end

    describe "when it goes wrong" do
      let(:stream) { CudaGraph::Stream.new }

      after do |example|
        next if example.skipped?

        expect_sandwich(capture(stream:) { |s| sandwich(s) { driver.copy(s.handle, x, y) } })
      end

      it "leaves the stream usable after a raise" do
        broken = proc { |s| s.foreign(x) { |handle| driver.fill(handle, x, 9).then { raise IOError } } }
        expect { capture(stream:, &broken) }.to raise_error(IOError)
        expect(add(stream, y, 0).synchronize).to be_completed
      end

      it "drops a failed block's work from a capture that goes on" do
        graph = capture(stream:) do |s|
          s.foreign(x) { |handle| driver.fill(handle, x, 9).then { raise IOError } }
        rescue IOError
          add(s, y, 0)
        end
        expect(graph.nodes.map(&:type)).to eq([:kernel])
      end

      it "reports a wait that the driver forbids" do
        expect { capture(stream:) { |s| driver.call("cuStreamSynchronize", s.handle) } }
          .to raise_error(CudaGraph::CaptureError, /a call that CUDA forbids/)
      end

      it "gives the driver the mode" do
        allocate = proc { |s| s.foreign { driver.call("cuMemAlloc_v2", "\0" * 8, 256) } }
        expect { capture(stream:, &allocate) }.to raise_error(CudaGraph::CaptureError, /mode: :relaxed/)
        expect(capture(stream:, mode: :relaxed, &allocate).node_count).to eq(0)
      end

      it "ends a relaxed capture on another thread" do
        driver.fill(stream.begin_capture(mode: :relaxed).handle, y, 9)
        expect(elsewhere { stream.end_capture }.node_count).to eq(1)
      end

      it "refuses to end a strict one there" do
        driver.fill(stream.begin_capture.handle, y, 9)
        error = elsewhere do
          stream.end_capture
        rescue CudaGraph::CaptureError => e
          e
        end
        expect(error.message).to include("stay on that thread")
      end
    end

    it "refuses to rebind what the work may use" do
      private_buffer = ints(0)
      executable = capture do |s|
        driver.copy(s.handle, x, y)
        add(s, x, 1)
        add(s, private_buffer, 1)
      end.instantiate
      expect { executable.rebind(x => ints(0)) }.to raise_error(ArgumentError, /foreign work .* address built in/)
      executable.rebind(private_buffer => (other = ints(5))).run
      expect(other.to_a).to eq([6])
    end

    it "refuses an update to other work, and says how it differs" do
      executable = capture { |s| driver.fill(s.handle, x, 7) }.instantiate
      results = [capture { |s| 2.times { driver.fill(s.handle, x, 8) } }, capture { |s| driver.copy(s.handle, y, x) }]
      expect(results.map { |graph| executable.update(graph).reason }).to eq(%i[node_count node_type])
      expect(executable.run && x.to_a).to eq([7])
    end

    ["has a workspace", "allocates"].each do |kind|
      context "with a cuBLAS call that #{kind}" do
        let(:k) { 65_536 }
        let!(:workspace) { CudaGraph::Buffer.new(32 << 20) unless kind == "allocates" }
        let!(:ones) { CudaGraph::Buffer.from([1].pack("f") * 32 * k, dtype: :float32) }
        let!(:a) { CudaGraph::Buffer.new(32 * k, dtype: :float32) }
        let!(:c) { CudaGraph::Buffer.new(1024, dtype: :float32) }
        let!(:sum) { CudaGraph::Buffer.new(1024, dtype: :float32) }
        let(:graph) { layer(1) }

        before { Libraries::Cublas.handle }

        def multiply(handle, alpha) = Libraries::Cublas.sgemm(handle, a, ones, c, m: 32, n: 32, k:, alpha:, workspace:)

        def layer(alpha)
          capture do |s|
            s.launch(kernel(:saxpy), a.length, 1, ones, a, threads: a.length)
            s.foreign([a, ones, c, workspace].compact) { |handle| multiply(handle, alpha) }
            s.launch(kernel(:saxpy), 1024, 1, c, sum, threads: 1024, label: :total)
          end
        end

        it "is cloned, updated and replayed" do
          executable = graph.clone.instantiate.run(times: 2)
          expect(sum.to_a.uniq).to eq([3 * k])
          expect(executable.update(layer(2))).to be_success
          executable.run.disable(:total).run
          expect([sum.to_a.uniq, c.to_a.uniq]).to eq([[9 * k], [8 * k]])
        end

        if kind == "allocates"
          it "says what the driver forbids, and still runs" do
            limit = raise_error(CudaGraph::UnsupportedError, /allocates memory.*cublasSetWorkspace/)
            expect { graph.handle }.to limit
            expect { capture { |s| 2.times { s.embed(graph) } }.instantiate }.to limit
            expect { capture { |s| s.if_then(x) { |body| body.embed(graph) } } }.to raise_error(CudaGraph::CaptureError)
            executable = graph.instantiate
            expect { graph.clone.instantiate }.to limit
            expect { executable.profile }.to limit
            expect { executable.recapture { |s| s.embed(graph) } }.to limit
            expect(executable.run && sum.to_a.uniq).to eq([k])
          end
        else
          it "is instantiated twice, embedded and profiled" do
            [graph, graph, capture { |s| s.embed(graph) }].each { |each| each.instantiate.run }
            expect(graph.instantiate.profile.nodes.map { |row| row.node.type }).to eq(%i[kernel foreign kernel])
            expect(sum.to_a.uniq).to eq([10 * k])
          end
        end
      end
    end
  end
end
