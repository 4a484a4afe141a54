# frozen_string_literal: true

require "spec_helper"

RSpec.describe "Races between streams" do
  let!(:x) { ints(0, 0, 0, 0) }
  let!(:first) { CudaGraph::Stream.new }
  let!(:second) { CudaGraph::Stream.new }

  around { |example| sanitizing(:raise) { example.run } }

  def finish = CudaGraph::Device.current.synchronize

  # Has the gem see that the work has finished, as it does by itself now and then. The program has waited for nothing.
  def let_the_gem_poll
    sleep 0.02
    CudaGraph::Stream.new
  end

  it "names the bytes, the streams, the nodes, the lines and the threads", :simulator do
    executable = capture { |stream| add(stream, x.slice(1, 2), 1, label: :bump) }.instantiate
    executable.launch(stream: first)
    second.memset(x.slice(2, 2))
    expect { finish }.to raise_error(CudaGraph::HazardError, Regexp.new(<<~'TEXT'.chomp))
      \Awork on two streams touches bytes 8\.\.\.12 of a 16-byte int32 buffer with no event or wait between.*
        written by kernel add on stream \d+, node 0 "bump", captured at .*\.rb:\d+
          its first such access to the buffer: kernels\.cu:7, block \(0,0,0\), thread \(0,0,0\)
        written by memset on stream \d+
    TEXT
  end

  it "finds one however long ago the first stream finished", :simulator do
    add(first, x, 1)
    let_the_gem_poll
    add(second, x, 1)
    expect { finish }.to raise_error(CudaGraph::HazardError)
  end

  it "finds one with a stream that has been destroyed", :simulator do
    add(first, x, 1).destroy!
    let_the_gem_poll
    add(second, x, 1)
    expect { finish }.to raise_error(CudaGraph::HazardError)
  end

  it "does not order work by a wait that came after it was queued", :simulator do
    add(second.launch(kernel(:churn), CudaGraph::Buffer.new(1, dtype: :uint32), 2_000_000, threads: 1), x, 1)
    expect { add(first, x, 1).synchronize && finish }.to raise_error(CudaGraph::HazardError)
  end

  it "lets a host block hold work back until another stream has been waited for", :simulator do
    holding(second) do
      append(second, x, 2)
      append(first, x, 1).synchronize
    end
    expect(x[0]).to eq(12)
  end

  {
    "Stream#synchronize" => -> { first.synchronize },
    "Stream#completed?" => -> { Thread.pass until first.completed? },
    "Event#synchronize" => -> { CudaGraph::Event.new.tap { |event| first.record(event) }.synchronize },
    "Event#completed?" => lambda do
      first.record(event = CudaGraph::Event.new)
      Thread.pass until event.completed?
    end,
    "Device#synchronize" => -> { finish },
    "a read of the buffer" => -> { x[3] },
    "a write of the buffer" => -> { x.write([1]) },
    "a host block" => -> { Queue.new.tap { |done| first.host { done << true } }.pop },
    "another thread's wait" => -> { elsewhere { first.synchronize } },
    "a chain of events" => lambda do
      events = Array.new(2) { CudaGraph::Event.new }
      first.record(events[0])
      CudaGraph::Stream.new.wait(events[0]).record(events[1])
      second.wait(events[1])
    end,
    "work on the null stream" => -> { add(CudaGraph::Stream.wrap(0), ints(0), 1) }
  }.each do |name, order|
    it "orders work by #{name}, even if it had finished before" do
      add(first, x, 1)
      let_the_gem_poll
      instance_exec(&order)
      add(second, x, 2)
      expect(x.to_a).to eq([3, 3, 3, 3])
    end
  end

  it "orders the launches of one executable, on any streams" do
    executable = capture { |stream| add(stream, x, 1) }.instantiate
    [first, second, first].each { |stream| executable.launch(stream:) && let_the_gem_poll }
    executable.synchronize
    add(second, x, 1)
    expect(x.to_a).to eq([4, 4, 4, 4])
  end

  it "orders by a graph's event only the nodes before it", :simulator do
    early = ints(0)
    event = CudaGraph::Event.new
    graph = capture { |stream| add(stream, early, 1) && stream.record(event, external: true) && add(stream, x, 1) }
    graph.instantiate.launch(stream: first)
    add(second.wait(event), early, 1).synchronize
    add(second, x, 1)
    expect { finish }.to raise_error(CudaGraph::HazardError, /16-byte/)
  end

  it "runs the null stream's work after a blocking stream's that is held up", :simulator do
    holding(first) do
      append(first, x, 1)
      append(CudaGraph::Stream.wrap(0), x, 2)
      append(second, x, 3)
    end
    expect(x[0]).to eq(123)
  end

  it "allows shared reads, and atomics against atomics" do
    sums = Array.new(2) { ints(0, 0, 0, 0) }
    count = ints(0)
    x.write([1, 2, 3, 4])
    [first, second].zip(sums) do |stream, sum|
      stream.launch(kernel(:add_from), sum, x, threads: 4).launch(kernel(:count_threads), count, threads: 5)
    end
    expect([*sums, count].map(&:to_a)).to eq([[1, 2, 3, 4], [1, 2, 3, 4], [10]])
  end

  it "warns once under :warn, and not at all under :off", :simulator do
    twice = CudaGraph.compile("__global__ void bump_on_two_streams(int* x) { ++*x; }")[:bump_on_two_streams]
    race = -> { 2.times { [first, second].each { |stream| stream.launch(twice, x, threads: 1) } } && finish }
    expect { sanitizing(:off, &race) }.not_to output.to_stderr
    expect { sanitizing(:warn, &race) }.to output(satisfy { |text| text.scan("two streams touches").one? }).to_stderr
    expect(x[0]).to eq(8)
  end

  it "remembers a bounded number of streams that nobody waits for", :simulator do
    recent = ints(0)
    add(first, x, 1)
    300.times { CudaGraph::Stream.new.memset(ints(0)) }
    add(CudaGraph::Stream.new, recent, 1)
    add(second, x, 1)
    add(second, recent, 1)
    expect { finish }.to raise_error(CudaGraph::HazardError, /4-byte/)
  end
end
