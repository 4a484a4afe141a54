# frozen_string_literal: true

require "cuda_graph"

module Sanitizer
  # The words by which the simulator reports each kind of bug.
  KINDS = {
    "race in global memory" => /(buffer|__device__ variable).*with no barrier, or fence and flag, between them/,
    "missing fence" => /with no (barrier|lock)/,
    "scope too narrow" => /is atomic only within its (block|cluster)/,
    "race in shared memory" => /shared.*with no barrier between them/,
    "copy not waited for" => /asynchronous copy that has not been waited for/,
    "race between streams" => /work on two streams touches/,
    "memory that nothing wrote" => /an uninitialized value/,
    "access outside a slice" => /slice \(argument \d\), which is outside it/,
    "too many registers" => /each needs \d+ registers/
  }.freeze

  # What every kernel gets as `in`.
  INPUT = Array.new(1024) { |i| ((i * 37) + 11) % 101 }.freeze

  # A kernel with a bug, and the same kernel cured.
  #
  # `pairs/TOPIC.cu` is compiled twice, with `CURED` as 0 and as 1, and `pairs/TOPIC.rb` lists its kernels.
  # A kernel with a bug must neither hang nor fault on a GPU.
  class Pair
    FOLDER = File.expand_path("../pairs", __dir__)

    class << self
      def all
        @all ||= Dir["#{FOLDER}/*.rb"].flat_map { |file| Topic.new(file).pairs }
      end
    end

    attr_reader :topic, :name, :kind, :expected

    def initialize(topic, name, kind, expected, launch)
      @topic = topic
      @name = name
      @kind = kind
      @expected = expected
      @launch = launch
    end

    def runs_here? = !(@launch[:cluster] || @launch[:hopper]) || CudaGraph::Device.current.compute_capability_major >= 9

    # @return [Array<Integer>] as much of `out` as is expected
    def run(cured:)
      kernel = topic.program(cured:)[name]
      buffers = [INPUT, [0] * 4096, [0] * 1024].map { |values| CudaGraph::Buffer.from(values, dtype: :int32) }
      if @launch[:by]
        @launch[:by].call(kernel, *buffers, cured)
      else
        kernel.launch(*buffers, **@launch.except(:hopper))
      end
      CudaGraph::Device.current.synchronize
      buffers.last.to_a.first(expected.size)
    end
  end

  # One file of pairs.
  class Topic
    attr_reader :name, :pairs

    def initialize(file)
      @name = File.basename(file, ".rb")
      @pairs = []
      @programs = {}
      instance_eval(File.read(file), file)
    end

    def program(cured:)
      @programs[cured] ||= CudaGraph.load("#{Pair::FOLDER}/#{name}.cu", options: ["-DCURED=#{cured ? 1 : 0}"])
    end

    private

    # The block gives what the cure leaves at the start of `out`. The keywords are those of a launch, and:
    # - `hopper: true` if it needs compute capability 9.0;
    # - `by:`, which launches in their place. It is called with the kernel, `in`, `work`, `out` and whether it is cured.
    def pair(name, kind, **launch) = @pairs << Pair.new(self, name, kind, Array(yield), launch)

    def input(count) = INPUT.first(count)
  end
end
