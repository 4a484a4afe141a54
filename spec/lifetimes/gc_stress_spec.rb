# frozen_string_literal: true

RSpec.describe "The suite's core", :subprocess do
  let(:halves) do
    [%w[capture/capture capture/graph_capture capture/branches capture/control_flow graph/graph graph/node
        stream/host_blocks stream/event stream/stream],
     %w[buffer/buffer kernel/kernel executable/graph_executable executable/changes executable/update executable/cache
        lifetimes/lifetimes]]
  end

  def stressed(names)
    arguments = ["--tag", "~alone", "--seed", RSpec.configuration.seed.to_s, *names.map { "spec/#{_1}_spec.rb" }]
    source = "Dir.chdir(#{Helpers::ROOT.dump}); require 'rspec/core'; exit RSpec::Core::Runner.run(#{arguments})"
    output_of(source, prelude: false, env: { "GC_STRESS" => "1" }, deadline: 110)
  end

  it "passes under GC.stress and with compaction" do
    outputs = halves.map { |names| Thread.new { stressed(names) } }.map(&:value)
    counts = outputs.map { |output| output.match(/(\d+) collections, (\d+) compactions.*^(\d+) examples/m).captures }
    expect(counts.map { |numbers| numbers.map(&:to_i) }).to all(match([be > 3000, be > 10, be > 100]))
  end

  # A full collection of RSpec's heap is too slow to run at every allocation, so these have a small process each.
  {
    data: [[1, 3], 14_000, [7]],
    capturing: [[2], [:child], %i[kernel if child], 2],
    changing: [[210], [100], [5], %i[old old new new]]
  }.each do |calls, results|
    it "gives the right values for #{calls} when every allocation runs a full, compacting collection" do
      values, compactions = value_from(<<~RUBY, env: { "RUBYOPT" => "--disable-gems" }, deadline: 110)
        require "#{Processes::SUPPORT}/every_call"
        Prelude.program
        GC.auto_compact = GC.stress = true
        values = EveryCall.#{calls}
        GC.stress = false
        [values, GC.stat(:compact_count)]
      RUBY
      expect([values, compactions]).to match([results, be > 20])
    end
  end
end
