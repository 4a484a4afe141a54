# frozen_string_literal: true

require "etc"
require "open3"

# Runs spec files on every core. There are several batches for each core, since files take very different times.
class SpecRun
  BATCHES_PER_CORE = 4
  # These start first, each by itself, so that no core is left idle at the end.
  SLOW = %r{/(differential|leaks|gc_stress|minilm)_spec\.rb\z}
  GEMS = %w[rspec rspec-core rspec-expectations rspec-mocks rspec-support diff-lcs].freeze

  # One process of RSpec that has ended.
  Batch = Struct.new(:files, :output, :status) do
    def counts = (output.scan(/^(\d+) examples?, (\d+) failures?(?:, (\d+) pending)?/).last || [0, 0, 0]).map(&:to_i)

    def passed = counts.inject(:-)

    def skipped = counts.last

    # A crash, or an error outside any example, is a failure too.
    def failures
      return [] if status.success?

      named = output.scan(%r{^rspec '?\./.*})
      named.any? ? named : ["rspec #{files.join(" ")} # #{status}"]
    end
  end

  def initialize(ruby, env: {})
    @ruby = ruby
    @env = { **ruby.env, **borrowed_gems, **env }
  end

  # @return [Boolean] whether all passed
  def run(files, *options)
    queue = Queue.new(split(files)).close
    batches = Array.new(cores) { Thread.new { drain(queue, options) } }.flat_map(&:value)
    failures = batches.flat_map(&:failures)
    puts(*failures, "#{batches.sum(&:passed)} passed, #{failures.size} failed, #{batches.sum(&:skipped)} skipped")
    failures.empty?
  end

  private

  # Specs that measure a card's free memory need the card to themselves.
  def cores = on_gpu? ? 1 : Etc.nprocessors.clamp(1, 8)

  def on_gpu? = ENV["CUDA_GRAPH_BACKEND"] != "simulator" && Dir["/dev/{nvidiactl,dxg}"].any?

  def split(files)
    slow, quick = files.partition { |file| file.match?(SLOW) }
    slow.zip + quick.group_by.with_index { |_file, index| index % (cores * BATCHES_PER_CORE) }.values
  end

  # RSpec is pure Ruby, so another interpreter can use this one's copy.
  def borrowed_gems
    return {} if @ruby.current?

    { "RUBYLIB" => GEMS.flat_map { |name| Gem::Specification.find_by_name(name).full_require_paths }.join(":") }
  end

  def drain(queue, options)
    batches = []
    while (files = queue.pop)
      batches << rspec(files, options)
    end
    batches
  end

  def rspec(files, options)
    command = [@ruby.path, "-rrspec/core", "-e", "RSpec::Core::Runner.invoke", "--", *options, *files]
    output, status = Open3.capture2e(@env, *command)
    $stdout.write("rspec #{files.join(" ")}\n", output)
    $stdout.flush
    Batch.new(files, output.scrub, status)
  end
end
