# frozen_string_literal: true

require "digest"
require "zlib"
require_relative "element_type"
require_relative "inputs"

module Differential
  # One kernel, with the inputs, launch and tolerance that its `//:` line gives.
  class KernelCase
    SIGNATURE = /__global__ void (\w+)\(const (\w+)\* in, (\w+)\* out/
    SETTINGS = %w[grid block shared columns argument ulps absolute unchecked].freeze
    OUTPUT_COLUMNS = 48

    attr_reader :name, :text, :input_type, :output_type

    # @param text [String] from the `//:` line to the closing brace
    # @param context [String] all the other code that the kernel may depend on
    def initialize(text, context)
      @text = text
      @context = context
      @name, *types = text.match(SIGNATURE).captures
      @input_type, @output_type = types.map { |type| ElementType.named(type) }
      @input_kind, *settings = text[%r{//: (.*)}, 1].split("; ")
      @settings = settings.map(&:split).to_h { |key, *values| [key, values] }
      unknown = @settings.keys - SETTINGS
      raise ArgumentError, "#{name} has unknown settings: #{unknown.join(", ")}" if unknown.any?
    end

    def ulps = integers("ulps", 0).first

    def absolute = Float(@settings.fetch("absolute", [0]).first)

    def checks?(column) = !@settings.fetch("unchecked", []).include?(column.to_s)

    def threads = (grid + block).inject(:*)

    def inputs = @inputs ||= Inputs.new(input_type, threads, Zlib.crc32(name)).generate(@input_kind)

    # Covers all that decides the results. Comments, layout and tolerances can change without a new recording.
    def digest
      code = (@context + text).gsub(%r{//.*}, "").split.join(" ")
      Digest::SHA256.hexdigest([code, grid, block, shared_memory, *inputs, *@settings["argument"]].join(","))[0, 16]
    end

    # @return [String] the output's bytes, without the zeros at its end
    def run(program)
      output = CudaGraph::Buffer.new(output_bytes)
      launch(CudaGraph::Stream.default, program, input_buffer, output)
      trim(output.to_binary)
    end

    def launch(stream, program, input, output)
      stream.launch(program[name], input, output, *arguments, grid:, block:, shared_memory:)
    end

    def input_buffer = CudaGraph::Buffer.from(input_type.pack(inputs), dtype: :uint8)

    def output_bytes = columns * threads * output_type.bytesize

    def any_input? = %w[bits edges pairs].include?(@input_kind)

    # Atomics on floats add in any order.
    def repeatable? = !text.match?(/atom|\bred\./i) || (ulps.zero? && absolute.zero?)

    private

    def integers(key, default) = @settings.fetch(key, [default]).map { |value| Integer(value) }

    def grid = integers("grid", 1)

    def block = integers("block", @input_kind == "pairs" ? 256 : 128)

    def columns = integers("columns", OUTPUT_COLUMNS).first

    def shared_memory = integers("shared", 0).first

    def arguments
      layout, *fields = @settings["argument"]
      layout ? [fields.map { |field| Integer(field, exception: false) || Float(field) }.pack(layout)] : []
    end

    def trim(bytes)
      elements = output_type.unpack(bytes)
      output_type.pack(elements.first((elements.rindex(&:positive?) || -1) + 1))
    end
  end
end
