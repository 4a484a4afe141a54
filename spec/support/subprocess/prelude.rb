# frozen_string_literal: true

# What every script that `in_process` runs starts with.

require "cuda_graph"
require "timeout"

$stdout.sync = true

# The scripts' own small vocabulary.
module Prelude
  @programs = {}

  def self.program = @programs[CudaGraph::Device.current] ||= CudaGraph.load(File.expand_path("../kernels.cu", __dir__))

  def kernel(name) = Prelude.program[name]

  def ints(*values) = CudaGraph::Buffer.from(values, dtype: :int32)

  def add(stream, buffer, amount) = stream.launch(kernel(:add), buffer, amount, threads: buffer.length)

  def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)

  # Keeps `stream` busy until the Queue that this returns is closed.
  def hold(stream = CudaGraph::Stream.default) = Queue.new.tap { |gate| stream.host { gate.pop } }

  def elsewhere(&block) = Thread.new(&block).value

  def resident_bytes(field = "VmRSS") = File.read("/proc/self/status")[/#{field}:\s*(\d+)/, 1].to_i * 1024

  # The gem's error from the block, or nil.
  def refusal
    yield
    nil
  rescue CudaGraph::Error => e
    e
  end

  # Hands the script's result to the spec. With M:N threads, Ruby 4.0 itself can crash at exit, by freeing a thread
  # that is still ending (https://github.com/ruby/ruby/pull/17736), so such a script stops here.
  def answer(value)
    puts "answer: #{[Marshal.dump(value)].pack("m0")}"
    $stdout.flush && exit!(true) if ENV["RUBY_MN_THREADS"]
  end
end
