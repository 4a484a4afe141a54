# frozen_string_literal: true

# Usage: worker.rb TOPIC [COMPILER OPTIONS]
# Runs a topic's cases, and prints a line of JSON for each as soon as it has ended. Then it does so again on the PTX
# as the gem prints it.

require "cuda_graph"
require "json"
require_relative "topic"

$stdout.sync = true
name, *options = ARGV
topic = Differential::Topic.new(name)

whole = begin
  topic.compile(options)
rescue CudaGraph::CompileError
  # Compiling the cases one by one finds which of them is to blame.
  nil
end

def report(name)
  puts JSON.generate({ name:, output: yield.unpack1("H*") })
rescue CudaGraph::Error => e
  puts JSON.generate({ name:, error: "#{e.class}: #{e.message}" })
end

topic.cases.each do |kernel_case|
  report(kernel_case.name) { kernel_case.run(whole || topic.compile(options, only: kernel_case)) }
end

printed, is_lossless = CudaGraph.const_get(:Native).program_reprint(whole || topic.compile(options))
report("round trip") { is_lossless ? "same tree" : "another tree" }
topic.cases.each { |kernel_case| report("printed #{kernel_case.name}") { kernel_case.run(printed) } }
