# frozen_string_literal: true

require "rbconfig"
require "tmpdir"

module Bench
  # The time to optimize a graph. Each sample is a new process, so that only the disk cache can help it.
  class Optimizing
    SCRIPT = File.join(__dir__, "optimize_once.rb")

    def initialize(request)
      @request = request
    end

    # `optimize_first` is the whole instantiation with an empty cache. `optimize_cached` is what a second process then
    # takes beyond a plain instantiation.
    def sample
      Dir.mktmpdir("cuda_graph_bench") do |cache|
        _, optimized, count = once(cache)
        next [optimized, count] if @request.job == :optimize_first

        plain, optimized, count = once(cache)
        [[optimized - plain, 0].max, count]
      end
    end

    private

    def once(cache)
      env = { "CUDA_GRAPH_CACHE" => cache, "CUDA_CACHE_DISABLE" => "1" } # The second is the driver's own cache.
      output = IO.popen([env, RbConfig.ruby, SCRIPT, @request.to_a.join(" ")], &:read)
      raise "#{SCRIPT} failed" unless Process.last_status.success?

      output.split.map { |number| Integer(number) }
    end
  end
end
