# frozen_string_literal: true

module Bench
  # For Graph#instantiate, by the worker's argument.
  OPTIONS = { "optimize" => { optimize: true }, "unfused" => { optimize: true, fuse: false } }.freeze

  Request = Struct.new(:job, :nodes, :calls, :amount, :buffers, :elements) do
    def self.parse(line)
      job, *sizes = line.split
      new(job.to_sym, *sizes.map { |size| Integer(size) })
    end
  end

  # A Ruby worker's side of the protocol that harness/worker.rb describes.
  module Server
    class << self
      # The block returns a request's nanoseconds and count, or nil if it has no such job.
      def serve(description)
        $stdout.sync = true
        puts "ready #{description}"
        $stdin.each_line do |line|
          sample = yield Request.parse(line)
          puts sample ? "sample #{sample.join(" ")}" : "unsupported"
        end
      end
    end
  end

  # Times a block, in nanoseconds.
  module Timing
    module_function

    def timed
      started = Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond)
      yield
      Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond) - started
    end
  end
end
