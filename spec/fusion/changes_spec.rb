# frozen_string_literal: true

require_relative "fusion_helpers"

RSpec.describe "Changing a fused executable" do
  include FusionHelpers

  let(:wide) { FusionHelpers::WIDE }
  let(:x) { cells(wide) }
  let(:y) { cells(wide) }
  let(:start) { [*0...wide] }
  let(:steps) { fused { |stream| %i[a b c].zip(1..) { |label, salt| step(stream, x, salt, label:) } } }

  def param(...) = CudaGraph.param(...)

  def pull(stream, from, to, distance, n: wide - 300)
    stream.launch(own(:pull), n, from, to, distance, threads: n, label: :pull)
  end

  def pulled(values, distance, n = wide - 300) = values[distance, n].map { |value| value + 1 } + start.drop(n)

  describe "by set" do
    it "compiles nothing for a scalar, and leaves queued launches alone" do
      executable = fused { |stream| 2.times { step(stream, x, param(:salt, 1)) } }
      holding(at_most: 0.2) do
        expect { executable.launch.launch(params: { salt: 9 }) }.not_to(change { [cache_entries, executable.handle] })
      end
      expect([fusions(executable), x.to_a]).to eq([[[:thread, 2]], stepped(start, 1, 1, 9, 9)])
    end

    it "compiles nothing for a size that keeps the proof" do
      executable = fused { |stream| [1, 2].each { |salt| step(stream, x, salt, n: param(:n, 1024)) } }
      [5, 1000, wide, 257].each do |n|
        expect { x.write(start) && executable.run(params: { n: }) }.not_to(change { cache_entries })
        expect([fusions(executable), x.to_a]).to eq([[[:thread, 2]], stepped(0...n, 1, 2) + start.drop(n)])
      end
    end

    it "runs the nodes apart, and compiles nothing, for a scalar that breaks the proof" do
      executable = fused { |stream| step(stream, x) && pull(stream, x, y, param(:distance, 0)) }
      expect(fusions(executable)).to eq([[:thread, 2]])
      expect { executable.run(params: { distance: 300 }) }.not_to(change { cache_entries })
      expect([fusions(executable), y.to_a]).to eq([[], pulled(stepped(start, 1), 300)])
      expect(executable.run(params: { distance: 0 }) && y.to_a).to eq(pulled(stepped(start, 1, 1), 0))
    end

    it "does so too for a size that breaks it" do
      n = param(:n, wide / 2)
      executable = fused { |stream| step(stream, x, n:) && pull(stream, x, y, wide / 2, n: wide / 2) }
      expect(fusions(executable)).to eq([[:thread, 2]])
      expect { executable.run(params: { n: wide }) }.not_to(change { cache_entries })
      expect([fusions(executable), y.to_a]).to eq([[], pulled(stepped(start, 1), wide / 2, wide / 2)])
    end

    it "says when it would have had to compile" do
      executable = fused { |stream| 2.times { step(stream, x) } && pull(stream, x, y, param(:distance, 0)) }
      expect(objections(executable.set(distance: 300))).to match([/set never does/, /another block/])
      expect(executable.run && y.to_a).to eq(pulled(stepped(start, 1, 1), 300))
    end

    it "changes nothing if one value is refused" do
      executable = fused { |stream| 2.times { step(stream, x, param(:salt, 1), block: param(:block, 128)) } }
      expect { executable.set(salt: 5, block: 4096) }.to raise_error(ArgumentError)
      expect([fusions(executable.run), x.to_a]).to eq([[[:thread, 2]], stepped(start, 1, 1)])
    end
  end

  it "follows a rebind, and takes apart what it makes depend across blocks" do
    other = cells(wide)
    executable = fused { |stream| step(stream, other) && pull(stream, x, y, 300) }
    expect { executable.rebind(other => x).run }.to change { fusions(executable) }.from([[:thread, 2]]).to([])
    expect([y.to_a, other.to_a]).to eq([pulled(stepped(start, 1), 300), start])
  end

  it "keeps no value in a register for two buffers that a rebind has made one" do
    executable = fused { |stream| step(stream, x, 1) && step(stream, y, 2) && step(stream, x, 3) }
    expect([fusions(executable.rebind(y => x).run), x.to_a]).to eq([[[:thread, 3]], stepped(start, 1, 2, 3)])
  end

  it "lets go of the buffers that a rebind replaces", :simulator do
    old = CudaGraph::Buffer.new(16 << 20, dtype: :uint32)
    fresh = CudaGraph::Buffer.new(16 << 20, dtype: :uint32)
    executable = fused { |stream| 2.times { step(stream, old, n: 64) } }.run
    executable.rebind(old => fresh).run.source_graph.destroy!
    before = free_memory
    old.destroy!
    expect([free_memory - before, fusions(executable.run), fresh[0]])
      .to match([be >= 64 << 20, [[:thread, 2]], *stepped([0], 1, 1, 1, 1)])
  end

  it "follows update_node, to other arguments and to another kernel" do
    steps.update_node(:b, args: [wide, x, 7]).run
    expect([fusions(steps), x.to_a]).to eq([[[:thread, 3]], stepped(start, 1, 7, 3)])
    x.write(start)
    steps.update_node(:c, kernel: own(:rotate), args: [wide, x, y]).run
    expect([fusions(steps), y.to_a]).to eq([[[:thread, 2]], rotated(stepped(start, 1, 7), 1)])
  end

  it "follows update and recapture" do
    steps.update!(capture { |stream| [4, 5, 6].each { |salt| step(stream, y, salt) } })
    expect([fusions(steps.run), y.to_a]).to eq([[[:thread, 3]], stepped(start, 4, 5, 6)])
    steps.recapture { |stream| 4.times { |salt| step(stream, x, salt) } }
    expect([fusions(steps.run), x.to_a]).to eq([[[:thread, 4]], stepped(start, 0, 1, 2, 3)])
  end

  it "leaves out a node that is disabled, until it is enabled" do
    steps.disable(:c).run.enable(:c).run
    expect([fusions(steps), x.to_a]).to eq([[[:thread, 2]], stepped(start, 1, 2, 1, 2, 3)])
  end

  it "is as it was after a change that is refused" do
    expect { steps.rebind(x => y, cells => cells) }.to raise_error(ArgumentError, /does not use it/)
    expect { steps.update_node(:b, args: [wide, y, "seven"]) }.to raise_error(/argument 3/)
    expect(steps.update(capture { |stream| step(stream, y) }).outcome).to eq(:topology_changed)
    expect([fusions(steps.run), x.to_a, y.to_a]).to eq([[[:thread, 3]], stepped(start, 1, 2, 3), start])
  end

  it "follows a fused loop's test to another buffer" do
    small = cells(256)
    first = ints(1)
    second = ints(2)
    executable = fused { |stream| rotating_loop(stream, small, first) }.rebind(first => second).run
    expect([fusions(executable), small.to_a, first[0], second[0]]).to eq([[[:block, 4]], rotated([*0...256], 4), 1, 0])
  end
end
