# frozen_string_literal: true

RSpec.describe "A kernel's fault", :subprocess do
  let(:fault) do
    <<~RUBY
      x, stream, event, ran = ints(0), Stream.new, Event.new, []
      faulty = GraphCapture.capture { |s| s.launch(kernel(:add), nil, 1, threads: 1) && s.host { ran << true } }
    RUBY
  end

  { "executable" => "faulty.synchronize", "stream" => "stream.synchronize", "device" => "Device.current.synchronize" }
    .each do |waited, wait|
    it "raises at the next wait for the #{waited}, skips the host blocks after it, and lets all be destroyed" do
      expect(value_from(<<~RUBY)).to eq(["CudaGraph::KernelFault", 700, [], [true] * 6])
        #{fault}
        gate = hold(stream)
        faulty.launch(stream:, times: 3) && gate.close
        error = refusal { #{wait} }
        objects = [x, stream, event, faulty.source_graph, faulty, Prelude.program]
        [error.class.name, error.cuda_code, ran, objects.map { |object| object.destroy! || GC.start || object.destroyed? }]
      RUBY
    end
  end

  it "loses the context on a GPU, and later calls say so and name the first fault", :gpu do
    messages = value_from(<<~RUBY)
      #{fault}
      refusal { faulty.run(stream:) }
      [-> { Buffer.new(1) }, -> { x.to_a }, -> { faulty.run(times: 100) }, -> { add(stream, x, 1).synchronize },
       -> { stream.host { nil }.synchronize }, -> { Stream.new.synchronize }, -> { faulty.source_graph.instantiate.run },
       -> { CudaGraph.compile("__global__ void k() {}") }].map { |call| refusal(&call).then { "\#{_1.class}: \#{_1}" } }
    RUBY
    expect(messages).to all(match(/KernelFault: .*ILLEGAL_ADDRESS \(700\).*context is lost/))
  end

  it "keeps the exit status when nobody waits for it" do
    expect(in_process("#{fault}faulty.launch; sleep 0.1; exit 3"))
      .to have_attributes(err: "", status: have_attributes(exitstatus: 3))
  end
end
