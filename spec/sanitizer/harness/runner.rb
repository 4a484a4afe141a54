# frozen_string_literal: true

# Runs every pair's bug, or with the argument `cures` its cure, for a tool that watches this process.

$LOAD_PATH.unshift(File.expand_path("../../../lib", __dir__))
require_relative "pair"

$stdout.sync = true
cured = ARGV.first == "cures"
pairs = Sanitizer::Pair.all.select(&:runs_here?)
pairs.map(&:topic).uniq.map { |topic| Thread.new { topic.program(cured:) } }.each(&:join)
pairs.each do |pair|
  puts "starting #{pair.name}"
  pair.run(cured:)
  puts "finished #{pair.name}"
rescue CudaGraph::Error, ArgumentError => e
  puts "#{e.class}: #{e.message}"
end
