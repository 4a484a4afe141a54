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
end
