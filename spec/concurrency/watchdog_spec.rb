# frozen_string_literal: true

RSpec.describe "Another library that holds the GVL while a host block is due", :subprocess do
  # `sleep` stands for the driver's wait, so that the deadlock ends.
  def stderr_of(need_gvl:)
    in_process(<<~RUBY).then { |outcome| outcome.status.success? ? outcome.err : raise(outcome.err) }
      require "fiddle"
      wait = Fiddle::Function.new(Fiddle::Handle::DEFAULT["sleep"], [Fiddle::TYPE_INT], Fiddle::TYPE_INT, need_gvl: #{need_gvl})
      gate = hold
      sleep 0.2
      deadline = now + 6.5
      wait.call(7) while now < deadline
      gate.close
      Stream.default.synchronize
    RUBY
  end

  it "gets one line that names the cause, unless it releases the GVL" do
    holding, releasing = [true, false].map { |need_gvl| Thread.new { stderr_of(need_gvl:) } }.map(&:value)
    expect(holding.lines.grep(/cuda_graph/)).to match([/waiting for a host block.*GVL.*blocking: true/])
    expect(releasing).not_to include("cuda_graph")
  end
end
