# frozen_string_literal: true

require_relative "fusion_helpers"

RSpec.describe "Compiling fused kernels", :subprocess do
  include FusionHelpers
  include Images

  let(:env) { { "CUDA_GRAPH_CACHE" => folder } }

  it "goes through the disk cache" do
    run = lambda do |fuse|
      value_from(<<~RUBY, env:)
        x = ints(0)
        executable = Graph.capture { |s| 3.times { add(s, x, 2) } }.instantiate(optimize: true, fuse: #{fuse}).run
        [executable.optimized_graph.kernel_count, x[0]]
      RUBY
    end
    expect(run[false]).to eq([3, 6])
    expect { run[true] }.to change { cache_entries(folder).size }.by(1)
    expect { expect(run[true]).to eq([1, 6]) }.not_to(change { cache_entries(folder) })
  end

  it "is ended by a Timeout, and optimizing then works" do
    compiled, fusions, sum = value_from(<<~RUBY, env:, deadline: 100)
      x, count = ints(0), -> { Dir.children(ENV.fetch("CUDA_GRAPH_CACHE")).size }
      graph = Graph.capture { |s| (2..41).each { |length| length.times { add(s, x, 1) } && s.host { nil } } }
      graph.instantiate(optimize: true, fuse: false)
      before = count.call
      Thread.new(Thread.current) do |waiter|
        sleep(0.001) while count.call == before
        waiter.raise(Timeout::Error)
      end
      compiled = begin
        graph.instantiate(optimize: true)
      rescue Timeout::Error
        count.call - before
      end
      [compiled, graph.instantiate(optimize: true).run.optimized_graph.fusions.length, x[0]]
    RUBY
    expect([compiled, fusions, sum]).to match([be < 40, 40, (2..41).sum])
  end
end
