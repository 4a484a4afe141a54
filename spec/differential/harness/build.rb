# frozen_string_literal: true

require "json"
require "open3"

module Differential
  # A way to compile the cases. Each topic runs in a process of its own, because a process simulates
  # one set of cards, and because on a GPU a fault or a hang spoils all that follows it.
  class Build
    Result = Struct.new(:output, :error)
    WORKER = [RbConfig.ruby, "-I#{File.expand_path("../../../lib", __dir__)}", File.join(__dir__, "worker.rb")].freeze
    DEADLINE_SECONDS = { cuda: 60, simulator: 100 }.freeze

    attr_reader :name
    # @return [String] the name of the recorded build that this one must agree with
    attr_reader :reference

    def initialize(name, options: [], card: "sm_90", reference: name)
      @name = name
      @options = options
      @card = card
      @reference = reference
      @results = {}
    end

    def recorded? = reference == name

    # @return [Hash{String => Result}] by the name of the case, `printed NAME` and `round trip`
    def results(topic) = @results[topic.name] ||= run(topic)

    private

    def run(topic)
      env = { "CUDA_GRAPH_BACKEND" => CudaGraph.backend.name, "CUDA_GRAPH_SIMULATE" => @card }
      timeout = ["timeout", "--signal=KILL", DEADLINE_SECONDS.fetch(CudaGraph.backend).to_s]
      out, err, status = Open3.capture3(env, *timeout, *WORKER, topic.name, *@options)
      results = out.lines.to_h { |line| parse(line) }
      results.default = Result.new(nil, "the process ended before this case did (#{status})\n#{err}")
      results
    end

    def parse(line)
      name, output, error = JSON.parse(line).values_at("name", "output", "error")
      [name, Result.new(output && [output].pack("H*"), error)]
    end

    ALL = [
      new("optimised"),
      new("debug", options: ["-G"]),
      # From sm_100 on, NVRTC has a newer code generator, whose PTX reads quite differently.
      new("sm_100", card: "sm_100", reference: "optimised")
    ].freeze
  end
end
