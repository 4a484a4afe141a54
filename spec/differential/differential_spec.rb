# frozen_string_literal: true

require_relative "harness/build"
require_relative "harness/comparison"
require_relative "harness/recording"
require_relative "harness/topic"

RSpec.describe "Kernels, against what a GPU computed" do
  recording = nil
  topics = Differential::Topic.all

  before { recording ||= Differential::Recording.read }

  def output(build, topic, name)
    result = build.results(topic)[name]
    result.output or raise "#{name}: #{result.error}"
  end

  it "has a recording of these kernels and no others" do
    expect(recording.names).to match_array(topics.flat_map(&:cases).map(&:name))
  end

  topics.product(Differential::Build::ALL).each do |topic, build|
    describe "#{topic.name}.cu, #{build.name} build", *(:simulator unless build.recorded?) do
      before do
        is_too_old = CudaGraph.backend == :cuda && CudaGraph::Device.current.compute_capability_major < 9
        skip "the kernels use instructions of sm_90" if is_too_old
      end

      topic.cases.each do |kernel_case|
        it "agrees on #{kernel_case.name}, as compiled and as the gem prints it" do
          recorded = recording.output(kernel_case, build.reference)
          [kernel_case.name, "printed #{kernel_case.name}"].each do |name|
            differences = Differential::Comparison.new(kernel_case, recorded, output(build, topic, name)).differences
            expect(differences).to be_empty, "#{name}: #{differences.size} differ:\n#{differences.first(8).join("\n")}"
          end
        end
      end

      it "parses to the same syntax tree once it is printed" do
        expect(output(build, topic, "round trip")).to eq("same tree")
      end
    end
  end
end
