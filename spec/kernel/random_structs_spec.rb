# frozen_string_literal: true

require_relative "random_struct"

RSpec.describe "Random structs, packed or aligned, with bases, unions, arrays and bit-fields" do
  it "hold in a kernel what their Hashes gave them" do
    structs = Array.new(60) { |seed| RandomStruct.new(Random.new(seed), "S#{seed}") }
    program = CudaGraph.compile(structs.map(&:kernel).join)
    structs.each do |struct|
      paths, numbers = struct.sample.numbers.transpose
      out = CudaGraph::Buffer.new(numbers.length, dtype: :float64)
      program["read_#{struct.name}"].launch(out, struct.sample.value, threads: 1)
      expect(paths.zip(out.to_a)).to eq(paths.zip(numbers.map(&:to_f))), "#{struct.source}#{struct.sample}\n#{out.to_a}"
    end
  end
end
