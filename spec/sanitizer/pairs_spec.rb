# frozen_string_literal: true

require "spec_helper"
require_relative "harness/pair"

RSpec.describe "The sanitizer" do
  around { |example| sanitizing(:raise) { example.run } }

  Sanitizer::Pair.all.each do |pair|
    context "with #{pair.topic.name}/#{pair.name}" do
      before { skip "needs compute capability 9.0" unless pair.runs_here? }

      it "finds the bug: #{pair.kind}", :simulator do
        error = pair.kind == "too many registers" ? ArgumentError : CudaGraph::Error
        expect { pair.run(cured: false) }.to raise_error(error, Sanitizer::KINDS.fetch(pair.kind))
      end

      it "passes the cure, which computes the right values" do
        expect(pair.run(cured: true)).to eq(pair.expected)
      end
    end
  end
end
