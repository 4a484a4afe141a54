# frozen_string_literal: true

module RandomFusion
  # A random index, in random loops and guards. Nothing keeps two threads from coming to the same one.
  class Indices
    LEAVES = [*["i"] * 6, "threadIdx.x", "blockIdx.x", "threadIdx.y", "blockIdx.y", "j", "j", "k", "k"].freeze
    NUMBERS = %w[1 1 2 2 3 4 7 8 16 31 32 33 64 p q blockDim.x gridDim.x].freeze
    FORMS = [*["E + N", "E * N + E", "E * N"] * 3, "E - N", "N - E", "E + E", "E - E", "E / N", "E % N", "E >> S",
             "E << S", "E & N", "E & -N", "E | N", "E ^ N", "~E", "min((int)E, (int)N)", "(E < N ? E : E)", "(int)E",
             "(unsigned)E", "(unsigned char)E", "(signed char)E", "(short)E", "(long long)E", "E * 67108864u >> 26",
             "E * 2 | 1", "E / 4 * 4 + E % 4"].freeze
    GUARDS = [*[""] * 4, "if (E < N)", "if (E >= N)", "if (E == N)", "if (E != N)", "if ((unsigned)(E - N) < N)",
              "if (E < N || E > 100)", "if (threadIdx.x == 0)", "if (E < N && E > 0)", "if (E % N == 0)",
              "if (E > N) return;", "if (blockIdx.x == 1)"].freeze
    LOOPS = [*["int k = 1;"] * 5, "for (int k = 0; k < N; k++)", "for (int k = N; k > 0; k--)",
             "for (int k = 0; k <= q; k += 2)", "for (unsigned k = q; k-- > 0;)", "for (int k = 0; k != q; k++)",
             "for (int k = 0; i < 5 * p; i += blockDim.x * gridDim.x)", "for (int k = threadIdx.x; k < p; k += N)",
             "for (int k = 0; i < 9 * p; i += blockDim.x * gridDim.x, k++)", "for (int k = 1; k < p; k *= 2)",
             "for (unsigned char k = 250; k != 3; k++)", "for (int k = 0; k < threadIdx.x % 4; k++)",
             "for (int r = 0; r < q; r++) for (int k = r; k < q; k++)",
             "for (unsigned k = q; k < 100; k--)"].freeze
    # Elements on each side of the one that an index of 0 names.
    REACH = 1 << 17

    def initialize(random)
      @random = random
      @parts = [fill(pick(LOOPS)), fill(pick(GUARDS)), expression(random.rand(1..3))]
    end

    # Two kernels. One counts at each index, and the other reads the counts, most often at the same.
    def source(name)
      other = @parts.dup
      other[1] = fill(pick(GUARDS)) if @random.rand(4).zero?
      other[2] = "#{other[2]} + #{pick(NUMBERS)}" if @random.rand(4).zero?
      kernel("count_#{name}", @parts, "atomicAdd(&x[INDEX], 1)") +
        kernel("read_#{name}", other, "*own = *own * 31 + x[INDEX]")
    end

    def shape
      block = pick([1, 2, 8, 32, 32, 64, [4, 4], [32, 2]])
      { grid: pick([1, 2, 3, 4, 9, [2, 2]]), block: }
    end

    private

    def pick(choices) = choices.sample(random: @random)

    def expression(depth) = depth.zero? ? pick(LEAVES) : "(#{fill(pick(FORMS), depth - 1)})"

    def fill(form, depth = 0)
      form.gsub(/\b[ENS]\b/) do |hole|
        if hole == "E"
          expression(@random.rand(0..depth))
        else
          pick(hole == "N" ? NUMBERS : [1, 2, 5])
        end
      end
    end

    def kernel(name, (repeat, guard, index), work)
      <<~CUDA
        __global__ void #{name}(unsigned* x, unsigned* sums, int p, int q) {
          int i = blockIdx.x * blockDim.x + threadIdx.x, j = blockIdx.y * blockDim.y + threadIdx.y;
          unsigned* own = sums + j * blockDim.x * gridDim.x + i;
          #{repeat} { #{guard} #{work.sub("INDEX", "#{REACH} + (int)#{index}")}; }
        }
      CUDA
    end
  end
end
