# frozen_string_literal: true

require_relative "saving_helpers"

RSpec.describe "Loading a damaged graph", :subprocess do
  include SavingHelpers

  let(:whole) { File.binread(SavingHelpers::FIXTURE) }

  def refusal_of(bytes)
    File.binwrite(path, bytes) && CudaGraph::Graph.load(path)
  rescue CudaGraph::FormatError => e
    e.message.delete_prefix("#{path} ")
  end

  def with_records(*lines) = resealed(whole) { |tensors| tensors["graph"] = "#{lines.join("\n")}\n" }

  def node(does) = JSON.generate(node: { does: })

  it "says whether a file is cut, changed, newer or of another kind" do
    {
      whole.chop => /is cut short/, whole.sub("sample.rb", "simple.rb") => /is damaged: its checksum does not match/,
      whole.sub('"cuda_graph":"1"', '"cuda_graph":"2"') => /of format 2, but .* up to format 1; update the gem/,
      pack_tensors({ "w" => ["U8", [1], "a"] }) => /not a saved graph; .* Safetensors.load/
    }.each { |bytes, message| expect(refusal_of(bytes)).to match(message) }
  end

  it "applies the checks and limits of building, whatever the checksum says" do
    doubling = (0..22).flat_map { |child| ['"child"', *[node({ child: })] * 2, '"end"'] }
    {
      resealed(whole) { |it| it["graph"].sub!('"block":{"array":[{"number":{"int":2', '\0000') } =>
        /node 1 .*sample.rb:\d+: step: block: /,
      resealed(whole) { |it| it["graph"].sub!('[0,8,2,"int32"]', '[0,8,3,"int32"]') } => /are not elements of/,
      with_records(node("empty"), node("empty"), '{"edges":[[0,1],[1,0]]}', '"end"') => /would close a cycle/,
      with_records('"child"', '"end"', *doubling, '"end"') => /at most 4000000 nodes/,
      with_records(*['"child"'] * 100_000) => /nest at most 32 deep/,
      with_records(node({ switch: [{ condition: [0, 0] }, 2**40] })) => /1 to 1024 arms/,
      with_records(%({"text":"#{"a" * (5 << 20)}"})) => /over the limit of 4 MiB/,
      with_records(node("empty")) => /end before the graph does/
    }.each { |bytes, message| expect(refusal_of(bytes)).to match(message) }
  end

  # On the simulator, since a driver may do anything with machine code that has been changed.
  def outcomes(method, count)
    value_from(<<~RUBY, env: { "CUDA_GRAPH_BACKEND" => "simulator" }, deadline: 100)
      require "#{__dir__}/mutations"
      mutations = Mutations.new(Random.new(19))
      Graph.load(SavingHelpers::FIXTURE)
      Process.setrlimit(:AS, resident_bytes("VmSize") + (512 << 20))
      Array.new(#{count}) do
        File.binwrite("#{path}", mutations.#{method})
        graph = Graph.load("#{path}")
        begin
          graph.validate!.to_dot && "loaded"
        rescue ArgumentError, TypeError, InvalidOperationError
          "loaded"
        end
      rescue CudaGraph::Error => e
        e.message.include?("internal error") ? e.message : e.class.name
      end.tally
    RUBY
  end

  it "refuses every random change to a file, under a memory cap" do
    expect(outcomes(:damaged, 500)).to eq("CudaGraph::FormatError" => 500)
  end

  it "loads or clearly refuses random changes that have a matching checksum, under a memory cap" do
    found = outcomes(:forged, 400)
    clear = %w[Format Compile Architecture Unsupported Memory].map { |name| "CudaGraph::#{name}Error" }
    expect(found.except(*clear)).to match("loaded" => be > 20)
    expect(found["CudaGraph::FormatError"]).to be > 150
  end
end
