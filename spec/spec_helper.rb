# frozen_string_literal: true

# The processes that specs start inherit it.
ENV["CUDA_GRAPH_SANITIZE"] ||= "raise"

require "cuda_graph/rspec"
require "timeout"
require "tmpdir"

Dir[File.join(__dir__, "support", "*.rb")].each { |file| require file }

# Each run has a compiler cache of its own, which the processes that it starts share.
cache = ENV["CUDA_GRAPH_CACHE"] = Dir.mktmpdir("cuda_graph_cache")

RSpec.configure do |config|
  config.disable_monkey_patching!
  config.fail_if_no_examples = true
  config.order = :random
  Kernel.srand(config.seed)
  config.include Helpers

  config.before(:each, :simulator) { skip "checks what only the simulator does" unless CudaGraph.backend == :simulator }
  config.before(:each, :ffi) { skip "needs the ffi gem" unless Helpers.ffi? }
  config.before(:each, :async) { skip "needs the async gem" unless Helpers.async? }
  config.after(:suite) { FileUtils.rm_rf(cache) }
  # Examples tagged :alone need the card to themselves: beside other work on it, run with `--tag "~alone"`.
  config.filter_run_excluding :install
  config.around { |example| Timeout.timeout(example.metadata[:install] ? 900 : 120) { example.run } }
end
