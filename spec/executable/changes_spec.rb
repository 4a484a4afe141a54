# frozen_string_literal: true

RSpec.describe "Changing an executable" do
  let(:x) { ints(0) }

  def param(...) = CudaGraph.param(...)

  def executable(&block) = CudaGraph::GraphCapture.capture(&block)

  describe "#rebind" do
    it "repoints every use within the key, keeping offsets, in bodies, children and conditions" do
      old = ints(0, 0, 0, 0)
      new = ints(0, 0, 0, 1)
      bound = executable do |stream|
        stream.memcpy(from: [5], to: old.slice(0, 1))
        stream.embed(capture { |child| child.memset(old.slice(1, 1), 6) })
        stream.while_loop(old.slice(3, 1)) { |body| add(body, old.slice(2, 1), 7) && body.memset(old.slice(3, 1)) }
      end
      expect { bound.rebind(old => new) }.not_to change(bound, :handle)
      expect([bound.run && new.to_a, old.to_a]).to eq([[5, 6, 7, 0], [0, 0, 0, 0]])
    end

    it "applies pairs together, so that two buffers swap" do
      a = ints(1)
      b = ints(1)
      fibonacci = executable { |stream| stream.launch(kernel(:add_from), a, b, threads: 1) }
      6.times { fibonacci.launch.rebind(a => b, b => a) }
      expect([a[0], b[0]]).to eq([13, 21])
    end

    it "leaves queued launches their old buffer, and frees it when they end", :alone do
      length = 16 << 20
      first, second, third = [1, 2, 3].map { |value| CudaGraph::Buffer.new(length, dtype: :int32).write([value]) }
      bound = executable { |stream| stream.memcpy(from: first.slice(0, 1), to: x) }
      before = free_memory
      holding do
        bound.rebind(first => second).launch.rebind(second => third)
        second.destroy!
        expect(CudaGraph::Device.current.free_memory).to be_within(length).of(before)
      end
      expect([x[0], free_memory - before]).to match([2, be_within(length).of(4 * length)])
    end

    it "makes reads of the new buffer wait" do
      new = ints(0)
      executable { |stream| stream.host { sleep 0.02 } && add(stream, x, 1) }.rebind(x => new).launch
      expect(new[0]).to eq(1)
    end

    it "refuses a bad pair, and then applies none" do
      pair = ints(0, 0)
      bound = executable { |stream| add(stream, x, 1) && stream.memcpy(from: [1, 2], to: pair) }
      {
        [pair, floats(0, 0)] => [TypeError, /dtypes differ/],
        [pair, ints(0)] => [ArgumentError, /lengths differ/],
        [ints(0), ints(0)] => [ArgumentError, /does not use it/],
        [pair.slice(0, 1), ints(0)] => [ArgumentError, /partly/],
        [pair, pinned_ints(0, 0)] => [ArgumentError, /host_to_device to host_to_host/],
        [pair, nil] => [TypeError, /Buffer/]
      }.each { |(old, new), error| expect { bound.rebind(x => ints(0), old => new) }.to raise_error(*error) }
      expect([bound.run && x[0], pair.to_a]).to eq([1, [1, 2]])
    end
  end

  describe "params" do
    it "stand for scalars and memset values, and one name is one param" do
      set = executable do |stream|
        stream.memset(x, param(:start, 1))
        stream.embed(capture { |child| append(child, x, param(:digit, 2)) })
        stream.if_then(ints(1)) { |body| append(body, x, param("digit", 2)) }
      end
      expect([set.params, set.run && x[0]]).to eq([{ start: 1, digit: 2 }, 122])
      expect { set.set(digit: 7, start: 3) }.not_to change(set, :handle)
      expect([set.params, set.run && x[0]]).to eq([{ start: 3, digit: 7 }, 377])
    end

    it "can be set by a thread that has done nothing else" do
      set = executable { |stream| add(stream, x, param(:amount, 1)) }
      4.times { set.set(amount: 2) }
      before = x[0]
      elsewhere { set.set(amount: 5) }.run
      expect(x[0] - before).to eq(5)
    end

    it "follow an update that moves them to another argument" do
      from = floats(1, 1, 1)
      to = floats(0, 0, 0)
      moved = executable { |s| s.launch(kernel(:saxpy), param(:size, 1), 5, from, to, threads: 3, label: :it) }
      moved.set(size: 2).run.update_node(:it, args: [3, param(:size, 1), from, to]).set(size: 10).run
      expect(to.to_a).to eq([15, 15, 10])
    end

    it "follow an update that gives them a kernel with another type in their place" do
      scale = CudaGraph.compile("__global__ void scale(int* x, double by) { *x *= by; }")[:scale]
      changed = executable { |stream| add(stream, x, param(:a, 1), label: :it) }.set(a: 2).set(a: 4).run
      changed.update_node(:it, kernel: scale).set(a: 3).run.set(a: 2.5).run
      expect([changed.params, x[0]]).to eq([{ a: 2.5 }, 30])
    end

    it "keep their value when a later one is refused, however often they have been set" do
      set = executable { |stream| add(stream, x, param(:a, 1)) }.set(a: 2).set(a: 3)
      expect { set.set(a: 2**31) }.to raise_error(RangeError, /cannot set :a/)
      expect { set.set(a: 10**30) }.to raise_error(RangeError, /cannot set :a/)
      expect { set.set(a: 0.5) }.to raise_error(TypeError, /cannot set :a/)
      expect([set.params, set.run && x[0]]).to eq([{ a: 3 }, 3])
    end

    {
      "params" => [->(set) { expect(set.params).to eq(a: 5, b: 0) }, 5],
      "a launch" => [->(set) { set.launch }, 10],
      "a set of another param of that kernel" => [->(set) { 4.times { |turn| set.set(b: turn) } }, 305],
      "a set of both" => [->(set) { set.set(a: 6, b: 1) }, 106],
      "a refused set" => [->(set) { expect { set.set(a: 0.5) }.to raise_error(TypeError) }, 5],
      "disable and enable" => [->(set) { set.disable(:it).set(a: 7).launch.enable(:it) }, 7],
      "update_node" => [->(set) { set.update_node(:it, block: 2, grid: 1).set(a: 6) }, 12],
      "rebind" => [->(set) { set.rebind(x => (other = ints(0))).set(a: 9).launch.rebind(other => x) }, 9],
      "update" => [->(set) { set.update!(set.source_graph) }, 0],
      "a set after update" => [->(set) { set.update!(set.source_graph) && set.set(b: 1).set(a: 2) }, 102],
      "profile" => [->(set) { set.profile }, 10]
    }.each do |what, (action, total)|
      it "that have been set many times in a row are seen by #{what}" do
        source = "__global__ void both(int* x, int a, int b) { atomicAdd(x, a + 100 * b); }"
        both = CudaGraph.compile(source)[:both]
        set = executable { |stream| stream.launch(both, x, param(:a, 0), param(:b, 0), threads: 1, label: :it) }
        (1..5).each { |a| set.set(a:) }
        instance_exec(set, &action)
        expect(set.run && x[0]).to eq(total)
      end
    end

    it "reach a kernel that is disabled while they are set" do
      set = executable { |stream| add(stream, x, param(:a, 1), label: :it) }.set(a: 2).set(a: 3)
      set.disable(:it).set(a: 4).run.enable(:it).run
      expect(x[0]).to eq(4)
    end

    it "may be many, set together or one by one" do
      names = String.instance_methods(false).sort.grep(/\A\w+\z/).first(40) # Static Symbols, as literals are.
      set = executable { |stream| names.each { |name| add(stream, x, param(name, 0)) } }
      2.times { set.set(names.to_h { |name| [name, 1] }).run }
      2.times { |turn| names.each_with_index { |name, index| set.set(name => index + turn) } }
      expect(set.run && x[0]).to eq(80 + (1..40).sum)
    end

    it "stand for parts of a shape" do
      sizes = CudaGraph::Buffer.new(7, dtype: :uint32)
      shape = { grid: [1, param(:rows, 1)], block: param(:width, 1), shared_memory: param(:bytes, 0) }
      executable do |stream|
        stream.launch(kernel(:shape), sizes, **shape)
      end.run(params: { rows: 3, width: 33, bytes: 50_000 })
      expect(sizes.to_a).to eq([1, 3, 1, 33, 1, 1, 50_000])
    end

    it "stand for threads:, through 0 and back" do
      counting = executable { |stream| stream.launch(kernel(:count_threads), x, threads: param(:n, 0)) }
      expect([0, 5, 0, 300].map { |n| x.write([0]) && counting.launch(params: { n: }) && x[0] }).to eq([0, 5, 0, 512])
    end

    it "leave queued launches their old values" do
      set = executable { |stream| append(stream, x, param(:digit, 1)) }
      holding { set.launch.set(digit: 2).launch(times: 2).launch(params: { digit: 3 }).set(digit: 4) }
      expect(x[0]).to eq(1223)
    end

    it "are set and launched with no other thread in between" do
      adding = executable { |stream| add(stream, x, param(:amount, 0)) }
      [1, 1000].map { |amount| Thread.new { 3.times { adding.launch(times: 300, params: { amount: }) } } }.each(&:join)
      expect(x[0]).to eq(900_900)
    end

    it "are set all or not at all" do
      set = executable { |stream| append(stream, x, param(:a, 1)) && append(stream, x, param(:b, 2)) }
      expect { set.set(a: 5, c: 1) }.to raise_error(ArgumentError, /no param :c; it has :a, :b/)
      expect { set.set(a: 5, b: 0.5) }.to raise_error(TypeError, /cannot set :a, :b in node 1/)
      expect { set.launch(params: { a: 5, b: 2**31 }) }.to raise_error(RangeError)
      expect { set.set(a: nil) }.to raise_error(TypeError, /:a must be a number/)
      expect([set.params, set.run && x[0]]).to eq([{ a: 1, b: 2 }, 12])
    end

    it "refuse conflicting defaults" do
      expect { executable { |stream| add(stream, x, param(:a, 1)) && add(stream, x, param(:a, 2)) } }
        .to raise_error(ArgumentError, /:a has conflicting defaults: 1 .* 2/)
    end

    it "are their defaults outside a graph" do
      expect(add(CudaGraph::Stream.default, x, param(:a, 4)) && x[0]).to eq(4)
    end
  end

  describe "#update_node" do
    it "changes kernels, copies and memsets, by node or label, and not the graph" do
      y = ints(0)
      graph = capture do |s|
        s.memset(x, 1) && s.if_then(x) do |b|
          append(b, x, 2, label: :inner)
        end && s.memcpy(from: [0], to: y)
      end
      changed = graph.instantiate.update_node(graph[0], value: 3).update_node(:inner, kernel: kernel(:add),
                                                                                      args: [x, 40])
      changed.update_node(graph[2], from: [8]).run
      expect([x[0], y[0], graph[0].value]).to eq([43, 8, 1])
    end

    it "changes every copy of a child that is embedded twice" do
      child = capture { |stream| append(stream, x, 1) }
      executable { |stream| 2.times { stream.embed(child) } }.update_node(child[0], args: [x, 5]).run
      expect(x[0]).to eq(55)
    end

    it "keeps scratch arguments, and adds and drops params" do
      graph = capture do |s|
        s.scratch(1, dtype: :int32) do |t|
          s.memset(t) && add(s, t, param(:a, 1)) && s.memcpy(from: t, to: x)
        end
      end
      changed = graph.instantiate.update_node(graph[2], args: [graph[0].buffer, param(:b, 2)])
      expect([changed.params, changed.run(params: { b: 9 }) && x[0]]).to eq([{ b: 2 }, 9])
    end

    it "refuses what it cannot find or do, and changes nothing" do
      graph = capture do |s|
        s.memset(x, 1, label: :repeated) && append(s, x, 2, label: :repeated) && s.memcpy(from: x, to: ints(0))
      end
      changed = graph.instantiate
      expect { changed.update_node(:none, value: 2) }.to raise_error(ArgumentError, /labelled "none"/)
      expect { changed.update_node(:repeated, value: 2) }.to raise_error(ArgumentError, /ambiguous/)
      expect { changed.update_node(graph.clone[0], value: 2) }.to raise_error(ArgumentError, /another graph/)
      expect { changed.update_node(graph[1], args: [floats(0), 1]) }.to raise_error(TypeError)
      expect { changed.update_node(graph[2], from: [1]) }.to raise_error(ArgumentError, /use recapture/)
      expect(changed.run && x[0]).to eq(12)
    end
  end

  describe "#disable" do
    it "skips kernels, copies and memsets until they are enabled, keeping the order around them" do
      switched = executable do |stream|
        append(stream, x, 1)
        stream.memset(x, 2, label: :set)
        stream.memcpy(from: [3], to: x, label: :copy)
        stream.if_then(ints(1)) { |body| append(body, x, param(:digit, 4), label: :kernel) }
        append(stream, x, 5)
      end
      result = -> { x.write([0]) && switched.launch && x[0] }
      %i[set copy kernel].each { |label| switched.disable(label) }
      expect([result.call, switched.set(digit: 6) && result.call]).to eq([15, 15])
      expect(%i[kernel set copy].map { |label| switched.enable(label) && result.call }).to eq([165, 265, 365])
    end

    { "memset" => [nil, :Buffer], "pinned memset" => [nil, :PinnedBuffer], "copy" => %i[Buffer Buffer],
      "upload" => %i[PinnedBuffer Buffer], "download" => %i[Buffer PinnedBuffer] }.each do |what, classes|
      it "keeps a slow kernel ahead of the one that follows a disabled #{what}" do
        program = CudaGraph.compile(<<~CUDA)
          __global__ void slow(int* x) { long long start = clock64(); while (clock64() - start < 20000); *x += 1; }
          __global__ void see(const int* x, int* seen) { *seen += *x; }
        CUDA
        from, to = classes.map { |name| name && CudaGraph.const_get(name).from([7] * 64, dtype: :int32) }
        from&.write([1])
        seen = ints(0)
        switched = executable do |stream|
          stream.launch(program[:slow], x, threads: 1)
          from ? stream.memcpy(from:, to:, label: :it) : stream.memset(to, 1, label: :it)
          stream.launch(program[:see], x, seen, threads: 1)
        end
        x.write([0])
        switched.disable(:it).run(times: 10)
        expect([seen[0], to[0], switched.enable(:it).run && to[0]]).to eq([55, 7, 1])
      end
    end

    it "refuses other nodes" do
      expect { executable { |stream| stream.host(label: :it) { nil } }.disable(:it) }
        .to raise_error(ArgumentError, /only kernels, copies and memsets/)
    end
  end
end
