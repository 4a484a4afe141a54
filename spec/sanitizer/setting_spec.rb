# frozen_string_literal: true

require "spec_helper"

RSpec.describe "CudaGraph.simulator.sanitize" do
  def setting_under(value)
    script = 'require "cuda_graph"; print CudaGraph.simulator.sanitize'
    run_script(script, prelude: false, env: { "CUDA_GRAPH_SANITIZE" => value })
  end

  it "starts as CUDA_GRAPH_SANITIZE, or else as :warn" do
    expect([nil, "", "raise", "OFF"].map { |value| setting_under(value).out }).to eq(%w[warn warn raise off])
  end

  it "refuses a variable that names no mode" do
    expect(setting_under("1").err).to include('CUDA_GRAPH_SANITIZE must be warn, raise or off, not "1"')
  end

  it "keeps its value when it refuses another" do
    sanitizing(:off) do
      expect { CudaGraph.simulator.sanitize = true }.to raise_error(ArgumentError, /warn, raise or off, not true/)
      expect(CudaGraph.simulator.sanitize).to eq(:off)
    end
  end

  context "with a kernel that races", :simulator do
    # A source of its own, since a line is warned of once in a process.
    let(:gather) { CudaGraph.compile(<<~CUDA, name: "gather.cu")[:gather] }
      __global__ void gather(int* total) {
        int before = total[1];
        total[1] = before + #{rand(2..1_000_000_000)} * total[0] + 1;
      }
    CUDA
    let(:total) { ints(0, 0) }
    let(:graph) { capture { |stream| stream.launch(gather, total, grid: 3, block: 1, label: "sum") } }

    it "warns once for each line, and runs on" do
      executable = graph.instantiate
      warnings = /\A(cuda_graph: kernel gather .*\n  gather.cu:[23].*\n  .*\n){2}\z/
      sanitizing(:warn) do
        expect { executable.run }.to output(warnings).to_stderr
        expect { executable.run }.not_to output.to_stderr
      end
      expect(total.to_a).to eq([0, 6])
    end

    it "raises with both lines, both threads, the bytes and the node" do
      message = "kernel gather read 4 bytes at offset 4 of a 8-byte int32 buffer (argument 1), which thread (0,0,0) " \
                "of block (0,0,0) wrote at gather.cu:3 with no barrier, or fence and flag, between them\n  " \
                "gather.cu:2, block (1,0,0), thread (0,0,0)\n  node 0 \"sum\", captured at"
      sanitizing(:raise) do
        expect do
          graph.instantiate.run
        end.to raise_error(CudaGraph::KernelFault, start_with(message))
      end
    end

    it "says nothing when it is off" do
      sanitizing(:off) { expect { graph.instantiate.run }.not_to output.to_stderr }
      expect(total.to_a).to eq([0, 3])
    end

    it "fails be_race_free in every mode" do
      %i[off warn raise].each { |mode| sanitizing(mode) { expect(graph).not_to be_race_free } }
    end
  end
end
