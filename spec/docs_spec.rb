# frozen_string_literal: true

RSpec.describe "The manual" do
  # A sample that needs one of these runs by itself, so that it alone is skipped where that is missing.
  extras = { curand: "curand_kernel.h", nvcc: "compiler: :nvcc", nccl: "CudaGraph::Communicator" }

  Dir.glob(["README.md", "docs/*.md"], base: Helpers::ROOT).each do |page|
    blocks = File.read(File.join(Helpers::ROOT, page), encoding: "UTF-8").scan(/^```ruby\n(.*?)^```/m).flatten
    blocks.group_by { |block| extras.keys.select { |extra| block.include?(extras[extra]) } }.each do |needs, group|
      samples = group.join
      title = "has samples in #{[page, *needs].join(" for ")} that run, and give the values that they show"

      it title, *needs, ffi: page.include?("ignis") do
        checked = samples.gsub(/^(.+) # => (.+)$/) do
          code, value = Regexp.last_match.captures
          "(#{code}).then { |found| found == (#{value}) or abort \"\#{found.inspect} from \" + #{code.dump} }"
        end
        specs = samples.include?("RSpec.describe") ? "exit RSpec::Core::Runner.run(%w[--options /dev/null])" : ""
        outcome = run_script("#{checked}\n#{specs}", prelude: false)
        expect(outcome.status).to be_success, "#{outcome.out}#{outcome.err}"
      end
    end
  end
end
