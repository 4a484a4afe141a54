# frozen_string_literal: true

RSpec.describe "A second card", :subprocess do
  # In `source`, card 0 is current, and `x` and `increment` are on card 1.
  def with_two_cards(source)
    value_from(<<~RUBY, env: { "CUDA_GRAPH_BACKEND" => "simulator", "CUDA_GRAPH_SIMULATE" => "sm_90,sm_86" })
      first, second = Device.list
      x, adder = second.use { [ints(0), kernel(:add)] }
      increment = proc { adder.launch(x, 1, threads: 1) }
      #{source}
    RUBY
  end

  it "sets aside the streams in use on other cards during Device#use" do
    expect(with_two_cards(<<~RUBY)).to eq(%w[default_1 own_0 own_1 own_0 own_0])
      names = { Stream.new => "own_0", Stream.new(device: 1) => "own_1", Stream.default(device: 1) => "default_1" }
      zero, one = names.keys
      seen = zero.use do
        [second.use { Stream.current }, second.use { first.use { Stream.current } },
         one.use { first.use { second.use { Stream.current } } }, one.use { first.use { Stream.current } }, Stream.current]
      end
      names.values_at(*seen)
    RUBY
  end

  it "takes work while a cache lends a copy, and its stream, on the first" do
    expect(with_two_cards(<<~RUBY)).to eq([[2], [5]])
      other = GraphCapture.capture(&increment)
      Cache.new(copies: 2) { |stream| ints(0).tap { stream.memset(_1, 5) } }.with(:key) do |executable, y|
        second.use { other.launch && increment.call }
        executable.launch
        [x.to_a, y.to_a]
      end
    RUBY
  end

  it "holds scratch that is asked for with device:, and refuses it in a capture of the first's work" do
    expect(with_two_cards(<<~RUBY)).to match([[7], /cannot mix devices/])
      GraphCapture.capture_and_launch do |stream|
        stream.scratch(1, dtype: :int32, device: second) { stream.memset(_1, 7) && stream.memcpy(from: _1, to: x) }
      end
      [x.to_a, (Graph.capture { |s| s.memset(ints(0)) && s.scratch(1, device: 1) {} } rescue $!.message)]
    RUBY
  end

  it "is current while one of its executables recaptures" do
    expect(with_two_cards(<<~RUBY)).to eq([[7], 0])
      executable = GraphCapture.capture(&increment)
      executable.recapture { |s| s.scratch(1, dtype: :int32) { s.memcpy(from: ints(7), to: _1) && s.memcpy(from: _1, to: x) } }
      [executable.run && x.to_a, Device.current.index]
    RUBY
  end

  it "launches, on its stream, a capture that names no card" do
    expect(with_two_cards(<<~RUBY)).to eq(%i[ran ran])
      log = []
      GraphCapture.capture_and_launch(stream: Stream.new(device: 1), repeat: 2) { |stream| stream.host { log << :ran } }
      log
    RUBY
  end

  it "gives an ignis executable its own null stream, and takes a stream's handle to be its own", :ffi do
    expect(with_two_cards(<<~RUBY)).to eq([2])
      require "cuda_graph/ignis"
      stream = Stream.new(device: 1)
      Ignis::CUDA::Graph.capture(&increment).instantiate.upload.run.run(stream: stream.handle)
      x.to_a
    RUBY
  end

  it "profiles, saves, and caches with shared scratch while the first is current" do
    expect(with_two_cards(<<~RUBY)).to eq([1, [1, [2]], [1, [7]]])
      require "tmpdir"
      graph = Graph.capture(&increment)
      timed = graph.instantiate(optimize: true).profile(optimized: true).nodes.length
      loaded = Dir.mktmpdir { graph.save(path = File.join(_1, "graph"), buffers: { x: }) && Graph.load(path, device: 1) }
      loaded.instantiate.run
      cache = Cache.new(copies: 2, share_scratch: true) do |stream|
        increment.call
        stream.scratch(1, dtype: :int32) { stream.memset(_1, 7) && stream.memcpy(from: _1, to: x) }
      end
      cached = cache.with(:key) { |executable| [Stream.current.device.index, executable.launch && x.to_a] }
      [timed, loaded.buffers[:x].then { [_1.device.index, _1.to_a] }, cached]
    RUBY
  end
end
