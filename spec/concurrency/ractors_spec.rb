# frozen_string_literal: true

RSpec.describe "A Ractor other than the main one", :subprocess do
  let(:calls) do
    ["Buffer.new(1)", "Buffer.from([1], dtype: :int32)", "Stream.new", "Stream.default", "Stream.current", "Graph.new",
     "Graph.capture { nil }", "Event.new", "Condition.new", "Device.count", "Device.default", "Cache.new { nil }",
     "CudaGraph.compile('')", "CudaGraph.param(:n, 1)", "CudaGraph.backend", "CudaGraph.simulator",
     "Arch.compatible?('sm_90', '9.0')", "ScratchPool.new"]
  end

  { "before" => "nil", "after" => "ints(1)" }.each do |order, use|
    it "is refused #{order} the main one has used the gem, which goes on working there" do
      errors, values = value_from(<<~RUBY)
        Warning[:experimental] = false
        #{use}
        ractor = Ractor.new do
          [#{calls.map { |call| "-> { #{call} }" }.join(", ")}].map do |call|
            call.call && nil
          rescue StandardError => e
            "\#{e.class}: \#{e.message}"
          end
        end
        [ractor.respond_to?(:value) ? ractor.value : ractor.take, ints(3).to_a]
      RUBY
      expect(calls.zip(errors)).to all(match([anything, /UnsupportedError: .* only in the main Ractor/]))
      expect(values).to eq([3])
    end
  end
end
