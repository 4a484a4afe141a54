# frozen_string_literal: true

require_relative "recipe"

module RandomFusion
  # The random kernels of one family, in a few programs whose kernels share names and whose options differ.
  class Pool
    # So many seeds in a row share their kernels.
    SEEDS = 320
    KERNELS = 16
    OPTIONS = [["--fmad=false"], ["--use_fast_math"], ["-lineinfo"], ["--ftz=true"],
               ["--gpu-architecture=compute_80"]].freeze
    Entry = Struct.new(:recipe, :kernel)

    attr_reader :family, :entries, :states

    def self.for(seed, family) = (@pools ||= {})[[seed / SEEDS, family.dtype]] ||= new(seed / SEEDS, family)

    def initialize(number, family)
      @family = family
      random = Random.new((number * FAMILIES.length) + FAMILIES.index(family))
      @states = []
      @entries = [[], OPTIONS.sample(random:)].flat_map do |options|
        compile(Array.new(KERNELS) { |index| Recipe.new("k#{index}", family, random) }, options, random)
      end
      @values = Array.new(4099) { family.dtype == :uint32 ? random.rand(2**32) : random.rand(-1.0..1.0) }
      @bytes = CudaGraph::Buffer.from(@values, dtype: family.dtype).to_binary
    end

    def element_bytes = @bytes.bytesize / @values.length

    # The bytes of `length` random elements, which differ by `start`.
    def data(start, length)
      (@bytes * (((start + length) / @values.length) + 1)).byteslice(start * element_bytes, length * element_bytes)
    end

    private

    def compile(recipes, options, random)
      program = CudaGraph.compile(prelude + recipes.map(&:source).join, options:)
      program.global(:table, dtype: :uint32).write(Array.new(4) { random.rand(100) })
      @states << program.global(:state, dtype: :uint32)
      recipes.map { |recipe| Entry.new(recipe, program[recipe.name]) }
    end

    def prelude
      <<~CUDA
        #{"#include <cuda_fp16.h>" if family.dtype == :float16}
        #define HALF #{family.dtype == :uint32 ? 3 : "0.5f"}
        typedef #{family.scalar} E;
        struct Job { #{Recipe::PARAMETERS}; };
        __constant__ unsigned table[4];
        __device__ unsigned state[64];
        extern __shared__ __align__(16) char dynamic[];
        template <class T> __device__ unsigned bits(T a) { unsigned b = 0; memcpy(&b, &a, sizeof a < 4 ? sizeof a : 4); return b; }
        template <class T> __device__ __noinline__ void put(T* to, T value) { *to = value; }
      CUDA
    end
  end
end
