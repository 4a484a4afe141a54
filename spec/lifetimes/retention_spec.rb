# frozen_string_literal: true

RSpec.describe "What the gem lets go of", :subprocess do
  it "frees a long chain of wrappers without recursing, on a thread's small stack", :alone do
    expect(value_from(<<~RUBY)).to eq([[7], true])
      free = -> { Device.current.synchronize.free_memory }
      elsewhere do
        last = Buffer.new(16 << 20, dtype: :int32).write([7])
        50_000.times { last.tap { last = Buffer.wrap(last.address, 1, dtype: :int32, owner: last) }.destroy! }
        seen, before = last.to_a, free.call
        last.destroy!
        [seen, free.call - before > (32 << 20)]
      end
    RUBY
  end

  it "collects a whole chain of wrappers at once" do
    expect(value_from(<<~RUBY)).to be < 1000
      wrap = ->(owner, _) { Buffer.wrap(owner.address, 1, dtype: :int32, owner:) }
      elsewhere { 100.times { (1..100).reduce(ints(0), &wrap) } }
      3.times { GC.start }
      ObjectSpace.each_object(Buffer).count
    RUBY
  end

  it "collects an owner that keeps its own wrapper, but not one that a graph uses" do
    alive, used = value_from(<<~RUBY)
      memory, owners = ints(0), ObjectSpace::WeakMap.new
      wrap = lambda do |name|
        owner = owners[name] = []
        Buffer.wrap(memory.address, 1, dtype: :int32, owner:).tap { owner << _1 }
      end
      graph = elsewhere do
        100.times { wrap.call(_1) }
        Graph.capture { |s| s.memset(wrap.call(:used), 1) }
      end
      3.times { GC.start }
      [owners.keys.size, owners.key?(:used) && graph.instantiate.run && memory[0]]
    RUBY
    expect([alive, used]).to match([be < 10, 1])
  end

  it "keeps only some of the exceptions that nobody is left to wait for" do
    expect(value_from(<<~RUBY)).to be_between(1, 40)
      Lost = Class.new(StandardError)
      200.times do
        done = Queue.new
        elsewhere { Stream.new.tap { |stream| stream.host { raise Lost } }.host { done << true }.destroy! }
        done.pop
      end
      3.times { GC.start && Device.current.free_memory }
      ObjectSpace.each_object(Lost).count
    RUBY
  end
end
