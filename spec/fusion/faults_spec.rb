# frozen_string_literal: true

require_relative "fusion_helpers"

RSpec.describe "What goes wrong in fused work", :simulator do
  include FusionHelpers

  let(:x) { cells(128) }

  def line(marker) = "kernels.cu:#{File.readlines(FusionHelpers::KERNELS).index { _1.end_with?("// #{marker}\n") } + 1}"

  # Reads one element past the end of `x`.
  def overrun(stream) = stream.launch(own(:pull), 128, x, cells(128), 1, grid: 4, block: 32, label: :suspect)

  def overrun_in(node)
    parts = ["kernel pull read 4 bytes at offset 512", "#{line(:pull)}, block (3,0,0), thread (31,0,0)", node]
    raise_error(CudaGraph::KernelFault, a_string_including(*parts))
  end

  it "names the kernel, line, block, thread and node of a fault, and keeps the work before it" do
    executable = fused { |stream| step(stream, x) && overrun(stream) && step(stream, x) }
    expect(executable.optimized_graph.kernel_count).to eq(1)
    expect { executable.run }.to overrun_in('node 1 "suspect"')
    expect(x.to_a).to eq(stepped(0...128, 1))
  end

  it "does so in a fused loop" do
    on = ints(1)
    executable = fused { |stream| stream.while_loop(on) { |body| step(body, x) && overrun(body) && body.memset(on) } }
    expect(executable.optimized_graph.fusions).to match([be_loop])
    expect { executable.run }.to overrun_in('"suspect"')
  end

  it "does so for a finding of the sanitizer" do
    executable = fused do |stream|
      step(stream, x) && stream.launch(own(:clash), x, grid: 2, block: 32, label: :suspect)
    end
    expect(executable.optimized_graph.kernel_count).to eq(1)
    parts = ["kernel clash wrote", "#{line(:clash)}, block (1,0,0), thread (", 'node 1 "suspect"']
    expect { sanitizing(:raise) { executable.run } }.to raise_error(CudaGraph::Error, a_string_including(*parts))
  end

  it "names the nodes of a hazard" do
    branches = %i[left right].map { |label| ->(stream) { step(stream, cells(128)) && step(stream, x, label:) } }
    executable = fused { |stream| stream.parallel(*branches) }
    expect(fusions(executable)).to eq([[:thread, 2]] * 2)
    expect { executable.run }
      .to raise_error(CudaGraph::HazardError, a_string_including("kernel step", '"left"', '"right"'))
  end

  it "stops an endless loop at the budget" do
    budget = CudaGraph.simulator.budget
    executable = fused { |stream| ints(1).then { |on| stream.while_loop(on, label: :forever) { _1.memset(on, 1) } } }
    expect(executable.optimized_graph.fusions).to match([be_loop])
    CudaGraph.simulator.budget = 10_000
    expect { executable.run }
      .to raise_error(CudaGraph::KernelFault, a_string_including("a while loop did not end", 'node 0 "forever"'))
  ensure
    CudaGraph.simulator.budget = budget
  end
end
