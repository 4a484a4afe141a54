# frozen_string_literal: true

RSpec.describe "Leaving a capture", :alone, :subprocess do
  let(:harness) { %(require "#{Processes::SUPPORT}/leaving"\n) }
  let(:whole) { { leaked: 0, megabytes: be < 8, open_scopes: 0, nodes: 1, capturing: false, result: 12 } }

  %w[raise throw break return Timeout Thread#kill].each do |way|
    it "by #{way}, 200 times from each depth, leaves the stream and the graph as they were and leaks nothing" do
      expect(value_from("#{harness}Leaving.new.repeatedly(#{way.inspect}, 200)")).to match(whole.merge(left: 800))
    end
  end

  it "by an interrupt, at each point where one can arrive, does the same" do
    expect(value_from("#{harness}Leaving.new.at_every_point")).to match(whole.merge(left: be > 300))
  end

  it "with foreign work in it, in every way and at every point, does the same", :gpu do
    reports = value_from(<<~RUBY)
      #{harness}require "#{Helpers::ROOT}/spec/support/libraries"
      leaving = -> { Leaving.new { |stream, x| stream.foreign(x) { |handle| Libraries::Driver.fill(handle, x, 9) } } }
      leaving.call.repeatedly("raise", 50) # The driver keeps the memory that it takes for the first streams.
      %w[raise throw break return Timeout Thread#kill].map { leaving.call.repeatedly(_1, 50) } << leaving.call.at_every_point
    RUBY
    expect(reports).to all(match(whole.merge(left: be >= 200)))
  end

  it "by overflowing the stack with branches or with other captures does the same" do
    expect(value_from(<<~RUBY)).to eq([[SystemStackError] * 50, 0, [1]])
      x, stream = ints(0), Stream.new
      branches = ->(outer) { add(outer, x, 1) && outer.parallel(branches) }
      captures = ->(outer) { add(outer, x, 1) && Graph.capture(&captures) }
      # Starting deeper moves the call in which the stack runs out.
      deeper = ->(depth, nest) { depth.zero? ? Graph.capture(stream:, &nest) : deeper.call(depth - 1, nest) }
      errors = [branches, captures].product([*0..24]).map do |nest, depth|
        Fiber.new { deeper.call(depth, nest) }.resume
      rescue SystemStackError => e
        e.class
      end
      [errors, CudaGraph.const_get(:Scope)::OPEN.size, add(stream, x, 1) && x.to_a]
    RUBY
  end

  it "open, in a thread that ends, costs other threads nothing" do
    expect(value_from(<<~RUBY)).to eq([true, {}])
      elsewhere { Stream.new.begin_capture }
      [Stream.current.default?, CudaGraph.const_get(:Scope)::OPEN]
    RUBY
  end
end
