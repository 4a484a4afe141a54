# frozen_string_literal: true

require "cuda_graph/ignis" if Helpers.ffi?

RSpec.describe "cuda_graph/ignis", :ffi do
  let(:x) { ints(0) }

  it "captures, instantiates and launches under Ignis's names and types" do
    stream = Ignis::CUDA::Stream.new
    graph = Ignis::CUDA::Graph.capture(stream:, mode: :unknown) { |captured| add(captured, x, 2) }
    executable = graph.clone.instantiate(flags: Ignis::CUDA::GraphBindings::CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD)
    executable.launch(stream:).launch
    expect([graph.handle, executable.handle]).to all(be_a(FFI::Pointer).and(satisfy { |pointer| !pointer.null? }))
    expect([stream.to_ptr, Ignis::CUDA::Event.new.handle]).to all(be_a(Fiddle::Pointer))
    expect([x[0], executable.class]).to eq([4, Ignis::CUDA::GraphExecutable])
  end

  it "yields Ignis's streams from GraphCapture" do
    classes = []
    executable = Ignis::CUDA::GraphCapture.capture_and_launch(repeat: 3) { |s| (classes << s.class) && add(s, x, 1) }
    expect([classes, executable.launch_count, x[0]]).to eq([[Ignis::CUDA::Stream], 3, 3])
  end

  it "has the null stream as its default" do
    streams = [Ignis::CUDA::Stream.default, Ignis::CUDA::Stream.new(synchronous: true)]
    streams.each { |stream| add(stream, x, 1).synchronize }
    expect(streams).to all(be_default.and(have_attributes(to_ptr: be_null)))
    expect([x[0], CudaGraph::Stream.default.handle]).to match([2, be_positive])
  end

  it "converts pointers" do
    pointers = [64, Fiddle::Pointer.new(64), FFI::Pointer.new(64), nil]
    expect(pointers.map { |pointer| Ignis::CUDA::Graph.to_ffi_ptr(pointer).address }).to eq([64, 64, 64, 0])
  end

  it "checks statuses and raises Ignis's errors" do
    bindings = Ignis::CUDA::GraphBindings
    expect([bindings.ensure_loaded!, bindings.check_status!(0, "fine")]).to eq([nil, nil])
    expect { bindings.check_status!(2, "copy") }
      .to raise_error(be_a(Ignis::CudaRuntimeError).and(have_attributes(cuda_code: 2, message: /copy/)))
    expect { Ignis::CUDA::Graph.new.tap(&:destroy!).instantiate }.to raise_error(Ignis::InvalidOperationError)
  end

  it "replaces no constant of a real ignis, whose errors still catch the gem's" do
    expect(output_of(<<~RUBY, prelude: false)).to eq("[:real, true, false]\ncaught\n")
      module Ignis
        class Error < StandardError; end
        class Other < Error; end
        module CUDA; Stream = :real; end
      end
      require "cuda_graph/ignis"
      p [Ignis::CUDA::Stream, Ignis::Other < Ignis::Error, Ignis::Other === CudaGraph::Error.new]
      begin
        Ignis::CUDA::Graph.new.tap(&:destroy!).node_count
      rescue Ignis::Error
        puts "caught"
      end
    RUBY
  end
end
