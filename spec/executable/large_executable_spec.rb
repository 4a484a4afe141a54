# frozen_string_literal: true

# At this size, changes that each went over every node would take many minutes.
RSpec.describe "An executable of 50,000 kernels", :subprocess do
  # Kernel i adds `amount` to cell i of `old`. After `changes` and one run, a tally of each of `old` and `new`.
  def outcome(changes, amount: "1")
    value_from(<<~RUBY)
      count = 50_000
      old, new = Array.new(2) { Buffer.new(count, dtype: :int32) }
      executable = GraphCapture.capture do |stream|
        count.times { |i| stream.launch(kernel(:add), old.slice(i, 1), #{amount}, threads: 1, label: "n\#{i}") }
      end
      #{changes}
      executable.run
      [old, new].map { |buffer| buffer.to_a.tally }
    RUBY
  end

  it "gives each node a new label, buffer and param, and then sets all the params at once" do
    expect(outcome(<<~RUBY)).to eq([{ 0 => 50_000 }, { 7 => 50_000 }])
      count.times { |i| executable.update_node("n\#{i}", label: "m\#{i}") }
      count.times { |i| executable.update_node("m\#{i}", args: [new.slice(i, 1), CudaGraph.param("p\#{i}", 1)]) }
      executable.set(executable.params.transform_values { 7 })
    RUBY
  end

  it "loses its params one by one" do
    expect(outcome(<<~RUBY, amount: "CudaGraph.param(\"p\#{i}\", 1)")).to eq([{ 3 => 49_999, 5 => 1 }, { 0 => 50_000 }])
      (count - 1).times { |i| executable.update_node("n\#{i}", args: [old.slice(i, 1), 3]) }
      executable.set(executable.params.transform_values { 5 })
    RUBY
  end

  it "rebinds all of its slices at once, and half of them back one by one" do
    expect(outcome(<<~RUBY)).to eq([{ 0 => 25_000, 1 => 25_000 }] * 2)
      executable.rebind(count.times.to_h { |i| [old.slice(i, 1), new.slice(i, 1)] })
      0.step(count - 1, 2) { |i| executable.rebind(new.slice(i, 1) => old.slice(i, 1)) }
    RUBY
  end

  it "makes a read wait for the one node that was given that buffer" do
    expect(outcome(<<~RUBY)).to eq([{ 1 => 1, 3 => 49_999 }, { 0 => 49_999, 2 => 1 }])
      executable.launch.update_node("n49999", args: [new.slice(0, 1), 1]).launch
      raise "the read did not wait" unless new[0] == 1
    RUBY
  end
end
