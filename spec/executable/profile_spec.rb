# frozen_string_literal: true

require "json"
require_relative "../fusion/fusion_helpers"

RSpec.describe CudaGraph::Profile do
  include FusionHelpers

  let(:x) { ints(0) }
  let(:graph) do
    capture(name: :job) do |stream|
      stream.memset(x, 1)
      stream.section(:work) do
        2.times { add(stream, x, 1, label: :plus) }
        stream.section(:tail) { append(stream, x, 7) }
      end
      stream.section(:rest) { stream.host { sleep 0.002 } }
    end
  end
  let(:profile) { graph.instantiate.profile(runs: 2) }

  def counts(groups) = groups.transform_values(&:count)

  def events(profile) = JSON.parse(profile.to_trace, symbolize_names: true).fetch(:traceEvents)

  # Each with the name of its track, and its range of nanoseconds.
  def slices(profile, kind = "nodes")
    complete, names = events(profile).partition { |event| event[:ph] == "X" }
    tracks = names.to_h { |event| [event[:tid], event.dig(:args, :name)] }
    complete.select { |event| tracks[event[:tid]].start_with?(kind) }.map do |event|
      start, length = event.values_at(:ts, :dur).map { |microseconds| (microseconds * 1000).round }
      event.merge(track: tracks[event[:tid]], span: start..(start + length))
    end
  end

  # From each step's section, holder, start and finish, since no back end can be made to measure chosen times.
  def made_up(*steps)
    nodes = capture { |s| steps.each { |name, *| name ? s.section(name) { s.memset(x) } : s.memset(x) } }.nodes
    rows = nodes.zip(steps).map do |node, (_, holder, start, finish)|
      [[[node, "k#{node.id}"]], 1, [0, holder], [start, finish - start, finish - start]]
    end
    described_class.__send__(:new, 1, nil, steps.map(&:last).max, rows)
  end

  describe "#by" do
    it "puts each node in one group" do
      expect(%i[kernel section type].map { counts(profile.by(_1)) })
        .to eq([{ "add" => 2, "append" => 1, "[memset]" => 1, "[host]" => 1 },
                { "work" => 2, "work/tail" => 1, "rest" => 1, nil => 1 }, { kernel: 3, memset: 1, host: 1 }])
    end

    it "adds up the nodes' times for an average run, largest first" do
      times = profile.nodes.map(&:duration_ms)
      expect(profile.by(:kernel)["add"]).to have_attributes(duration_ms: be_within(1e-9).of(times[1, 2].sum),
                                                            share: be_within(1e-9).of(times[1, 2].sum / times.sum))
      expect(made_up([:a, nil, 0, 1000], [:b, nil, 0, 3000], [:a, nil, 0, 1000]).by(:section).to_a)
        .to match([["b", have_attributes(duration_ms: 0.003, count: 1, share: 0.6)],
                   ["a", have_attributes(duration_ms: 0.002, count: 2, share: 0.4)]])
    end

    it "counts the work in a body or a child once" do
      left = ints(3)
      child = capture { |stream| add(stream, x, 1) }
      graph = capture { |stream| stream.while_loop(left) { |body| body.embed(child) && add(body, left, -1) } }
      looped = graph.instantiate.profile
      groups = looped.by(:type)
      expect([x[0], counts(groups)]).to eq([3, { while: 1, child: 1, kernel: 2 }])
      expect(groups.values.sum(&:duration_ms)).to be <= looped.nodes.first.duration_ms + 1e-9
      expect(groups.values.sum(&:share)).to be_within(1e-9).of(1)
    end

    it "names the keys that it knows" do
      expect { profile.by(:label) }.to raise_error(ArgumentError, /by :kernel, :section or :type, not :label/)
    end
  end

  it "refuses an optimized: that is neither true nor false" do
    expect { capture { nil }.instantiate.profile(optimized: "no") }
      .to raise_error(TypeError, "optimized: must be true or false, not String")
  end

  describe "#to_s" do
    it "leads with the kernels and the sections, and then lists the nodes" do
      expect(made_up([:a, nil, 0, 1000], [nil, nil, 1000, 4000]).to_s).to start_with(<<~TEXT)
        kernel  share      ms  count
        k1      75.0%  0.0030      1
        k0      25.0%  0.0010      1

        section  share      ms  count
        [none]   75.0%  0.0030      1
        a        25.0%  0.0010      1

      TEXT
      expect(profile.to_s.split("\n\n").last.lines[2]).to match(/^1 kernel add :plus +[\d.]+ +1  .*\.rb:\d+$/)
    end

    it "gathers the smallest groups, and leaves out sections if there are none" do
      kernels, *rest = made_up(*(1..12).map { [nil, nil, 0, _1 * 1000] }).to_s.split("\n\n")
      expect([kernels.lines.length, kernels.lines.last.split, rest.length])
        .to eq([11, %w[[3 others] 7.7% 0.0060 3], 1])
    end
  end

  describe "#to_trace" do
    it "has a slice for each node, in order and as long as its entry says" do
      nodes = slices(profile)
      expect(nodes.map { _1.values_at(:name, :cat) })
        .to eq([%w[[memset] memset], %w[add kernel], %w[add kernel], %w[append kernel], %w[[host] host]])
      expect(nodes.map { _1[:dur] }).to match(profile.nodes.map { be_within(0.002).of(_1.duration_ms * 1000) })
      expect(nodes.each_cons(2).map { |one, other| other[:span].begin - one[:span].end }).to all(be >= 0)
      expect(nodes.last[:span].end).to be <= (profile.average_ms * 1e6).ceil
      expect(nodes[1][:args])
        .to eq(node: 1, label: "plus", section: "work", threads: 1, source: graph[1].source_location.to_s)
      expect(events(profile).first).to include(name: "process_name", args: { name: "job" })
    end

    it "has a slice for each stretch of a section" do
      stretches = made_up([:a, nil, 0, 10], [:b, nil, 5, 8], [:a, nil, 9, 20], [:a, nil, 25, 30], [nil, nil, 30, 40],
                          [:a, nil, 40, 50])
      expect(slices(stretches, "sections").map { _1.values_at(:name, :span, :track) })
        .to eq([["a", 0..30, "sections 1"], ["a", 40..50, "sections 1"], ["b", 5..8, "sections 2"]])
    end

    it "draws nested work under its holder, and overlapping work on other tracks" do
      branches = made_up([nil, nil, 0, 100], [nil, 0, 0, 50], [nil, 0, 20, 70], [nil, 0, 70, 100], [nil, nil, 80, 120],
                         [nil, nil, 100, 110])
      expect(slices(branches).group_by { _1[:track] }.transform_values { |own| own.map { _1[:name] } })
        .to eq("nodes 1" => %w[k0 k1 k3 k5], "nodes 2" => %w[k2 k4])
    end

    it "adds up a loop's turns, with only the arms that were taken, one after another" do
      left, odd = [4, 0].map { ints(_1) }
      looped = capture do |stream|
        stream.while_loop(left) do |body|
          body.if_then(odd, otherwise: ->(other) { append(other, x, 2) && other.memset(odd, 1) }) { _1.memset(odd, 0) }
          add(body, left, -1)
        end
        stream.if_then(left) { |never| never.memset(x) }
      end.instantiate.profile
      whole, choice, *arms, last, _skipped = slices(looped).map { _1[:span] }
      expect([x[0], arms.length]).to eq([22, 3])
      expect([whole.begin, choice.begin, *arms.flat_map(&:minmax), choice.end, *last.minmax, whole.end].each_cons(2))
        .to all(satisfy { |earlier, later| earlier <= later })
      expect(arms.first.size).to be_within(2).of(looped.nodes[2].duration_ms * 1e6)
    end
  end

  describe "with optimized: true" do
    it "times a fused kernel as one, with the values that the executable has now" do
      values = cells
      executable = fused do |stream|
        stream.section(:a) { step(stream, values, CudaGraph.param(:salt, 1)) }
        stream.section(:b) { step(stream, values, 2) }
        stream.host { nil }
      end
      timed = executable.set(salt: 5).profile(runs: 2, optimized: true)
      expect([executable.run.launch_count, values.to_a]).to eq([3, stepped(0...64, *[5, 2] * 3)])
      expect(timed.nodes.map(&:node)).to eq(executable.source_graph.nodes.values_at(0, 2))
      expect(%i[kernel section].map { counts(timed.by(_1)) })
        .to eq([{ "fused(step)" => 1, "[host]" => 1 }, { "a + b" => 1, nil => 1 }])
      expect([timed.to_s, slices(timed).first[:args]]).to match([/^0 kernel fused\(step\) of 2 nodes /,
                                                                 include(fused: "0, 1")])
      expect(counts(executable.profile.by(:kernel))).to eq("step" => 2, "[host]" => 1)
    end

    it "times a fused loop as one kernel" do
      values = cells
      timed = fused { |stream| rotating_loop(stream, values, ints(3)) }.profile(optimized: true)
      expect([values.to_a, counts(timed.by(:type))]).to eq([rotated([*0...64], 6), { kernel: 1 }])
      expect(timed.by(:kernel).keys).to eq(["fused([while], rotate, count_down)"])
    end

    it "reaches fusions in bodies, with scratch and disabled nodes" do
      values = cells
      executable = fused do |stream|
        stream.scratch(64, dtype: :uint32) do |spare|
          stream.if_then(ints(1)) { |body| rotate(body, values, spare) && rotate(body, spare, values) }
        end
        step(stream, values, label: :off)
      end
      timed = executable.disable(:off).profile(optimized: true)
      expect(values.to_a).to eq(rotated([*0...64], 2))
      expect(counts(timed.by(:kernel))).to include("[if]" => 1, "fused(rotate)" => 1, "step" => 1)
    end

    { "a chain" => 1, "a few independent kernels" => 4 }.each do |shape, width|
      it "times each kernel of #{shape} that is not fused" do
        buffers = Array.new(width) { cells }
        unfused = capture { |stream| buffers.cycle(4 / width) { step(stream, _1) } }
        timed = unfused.instantiate(optimize: true, fuse: false).profile(optimized: true)
        expect(timed.nodes.map(&:node)).to eq(unfused.nodes)
        expect(buffers.map(&:to_a)).to all(eq(stepped(0...64, *[1] * (4 / width))))
      end
    end

    it "times an executable that is not optimized as it is" do
      expect([graph.instantiate.profile(optimized: true).nodes.map(&:node), x[0]]).to eq([graph.nodes, 37])
    end
  end

  it "reports on a graph with no work" do
    idle = [capture { nil }.instantiate.profile, fused { |s| s.scratch(4) { nil } }.profile(optimized: true)]
    expect(idle.map { [_1.by(:kernel), slices(_1), _1.to_s.lines.first] })
      .to all(eq([{}, [], "kernel  share  ms  count\n"]))
  end

  describe "a user's text", :source_lines do
    let(:text) { "\e[2J\"\\\n\0\u009B\u202E😀\xFF" }
    let(:printed) { "\\e[2J\"\\\\n\\x00\\u009B\\u202E😀\uFFFD" }
    let(:graph) do
      capture(name: text) do |stream|
        stream.section(text) do
          binding.eval("stream.memset(x, label: text)", "a\e[1m\n.rb", 7)
        end
      end
    end

    it "cannot reach the terminal or break a row" do
      expect(profile.to_s).to include("\n#{printed}  100.0%", 'a\e[1m\n.rb:7')
      expect([profile.to_s.lines.length, profile.to_s.delete("\n")[/[[:cntrl:]\u202E]/]]).to eq([9, nil])
    end

    it "comes back from the trace as it was given, with no surrogate pair for Perfetto to refuse" do
      expect(profile.to_trace.scan(/[^ -~]/).uniq).to eq(["😀", "\uFFFD"])
      expect(slices(profile).first[:args]).to include(label: text.scrub, section: text.scrub, source: "a\e[1m\n.rb:7")
      expect(slices(profile, "sections").map { _1[:name] }).to eq([printed])
    end
  end
end
