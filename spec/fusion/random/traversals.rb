# frozen_string_literal: true

module RandomFusion
  # A way to give each `i` below `n` to one thread. WORK stands for what is done with it.
  #
  # `launch` says how the kernel is launched. It is `:flat` for a thread for each `i`, which a param may then count.
  Traversal = Struct.new(:launch, :code)

  FLAT = "blockIdx.x * blockDim.x + threadIdx.x"
  PLANE = "int x = #{FLAT}, y = blockIdx.y * blockDim.y + threadIdx.y;".freeze

  TRAVERSALS = [
    *[[:flat, "int i = #{FLAT}; if (i < n) { WORK }"], [:flat, "int i = #{FLAT}; if (i >= n) return; WORK"]] * 4,
    [:flat, "unsigned i = #{FLAT}; if (i < n) { WORK }"],
    [:flat, "size_t i = (size_t)#{FLAT}; if (i < n) { WORK }"],
    [:flat, "int i = #{FLAT}; if (i < 1 || i >= n - 1) return; WORK"],
    [:flat, "int i = #{FLAT}; if (i < n && i % 3 != 1) { WORK }"],
    [:flat, "int i = #{FLAT}; if (i < n && threadIdx.x < 20) { WORK }"],
    [:flat, "int i = #{FLAT} - shift; if (i >= 0 && i < n) { WORK }"],
    [:flat, "unsigned i = #{FLAT} - shift; if (i < n) { WORK }"],
    [:flat, "int i = #{FLAT}; if (i == n - 1 || i == 0 && n > 0) { WORK }"],
    [:flat, "int i = (gridDim.x - 1 - blockIdx.x) * blockDim.x + threadIdx.x; if (i < n) { WORK }"],
    [:flat, "int i = threadIdx.x * gridDim.x + blockIdx.x; if (i < n) { WORK }"],
    [:exact, "int i = #{FLAT}; WORK"],
    [:any, "for (int i = #{FLAT}; i < n; i += blockDim.x * gridDim.x) { WORK }"],
    [:any, "int step = blockDim.x * gridDim.x; for (int i = #{FLAT}; i < n; i += step) { WORK }"],
    [:any, "for (unsigned i = #{FLAT}; i < n; i += blockDim.x * gridDim.x) { WORK }"],
    [:any, "for (size_t i = #{FLAT}; i < n; i += (size_t)blockDim.x * gridDim.x) { WORK }"],
    [:any, "for (int i = n - 1 - (int)(#{FLAT}); i >= 0; i -= (int)(blockDim.x * gridDim.x)) { WORK }"],
    [:any, "for (int i = #{FLAT}; i < n; i += blockDim.x * gridDim.x) { WORK if (i % 5 == salt % 5) break; }"],
    [:any, "for (int i = #{FLAT}; i < n; i += blockDim.x * gridDim.x) { WORK salt += 3; }"],
    [:any, "for (int y = blockIdx.x; y < h; y += gridDim.x) for (int x = threadIdx.x; x < w; x += blockDim.x) " \
           "{ int i = y * w + x; if (i < n) { WORK } }"],
    [:triples, "for (int k = 0; k < 3; k++) { int i = 3 * (#{FLAT}) + k; if (i >= n) return; WORK }"],
    [:triples, "for (int k = 0; k < 3; k++) { int i = (3 * blockIdx.x + k) * blockDim.x + threadIdx.x; " \
               "if (i < n) { WORK } }"],
    [:block_rows, "for (int x = threadIdx.x; x < w; x += blockDim.x) { int i = blockIdx.x * w + x; WORK }"],
    [:thread_rows, "int y = #{FLAT}; if (y < h) for (int x = 0; x < w; x++) { int i = y * w + x; WORK }"],
    [:plane, "#{PLANE} if (x < w && y < h) { int i = y * w + x; WORK }"],
    [:plane, "#{PLANE} if (x < 1 || y < 1 || x >= w - 1 || y >= h) return; int i = y * w + x; WORK"],
    [:plane, "#{PLANE} if (x >= w || y >= h) return; int i = x * h + y; WORK"],
    [:cubes, "int i = (blockIdx.z * gridDim.x + blockIdx.x) * 64 + threadIdx.z * 16 + threadIdx.y * 8 + threadIdx.x; " \
             "if (i < n) { WORK }"]
  ].map { |fields| Traversal.new(*fields) }.freeze

  # Threads that work together. LOAD is an element of the input, and STORE writes what follows from `a`.
  TILE = "int t = threadIdx.x, i = #{FLAT}; T a = i < n ? LOAD : T(1);".freeze
  TEAMWORK = [
    [:flat, "__shared__ T s[256]; #{TILE} s[t] = a; __syncthreads(); if (i >= n) return; " \
            "a = s[blockDim.x - 1 - t]; STORE"],
    [:flat, "T* s = (T*)dynamic; #{TILE} s[t] = a; __syncthreads(); a = s[(t + 1) % blockDim.x]; if (i < n) { STORE }"],
    [:flat, "if (blockIdx.x * blockDim.x >= n || blockIdx.x == 1) return; T* s = (T*)dynamic; #{TILE} s[t] = a; " \
            "__syncthreads(); a = s[t / 2]; if (i < n) { STORE }"],
    [:flat, "__shared__ T s[256]; #{TILE} if (i >= n) return; s[t] = a; __syncthreads(); a = s[t / 2]; STORE"],
    [:flat, "__shared__ T s[256]; #{TILE} s[t] = a; for (int d = 128; d; d /= 2) { __syncthreads(); " \
            "if (t < d && t + d < blockDim.x) s[t] = s[t] * T(HALF) + s[t + d] * T(HALF); } __syncthreads(); " \
            "a = s[0]; if (i < n) { STORE }"],
    [:flat, "__shared__ unsigned s; #{TILE} if (t == 0) s = 0; __syncthreads(); atomicAdd(&s, bits(a)); " \
            "__syncthreads(); salt += s % 7; if (i < n) { STORE }"],
    [:flat, "#{TILE} salt += __syncthreads_count(bits(a) & 1); if (i < n) { STORE }"],
    [:warps, "#{TILE} a = __shfl_xor_sync(~0u, a, 5); if (i < n) { STORE }"],
    [:warps, "#{TILE} for (int d = 16; d; d /= 2) a = a * T(HALF) + T(__shfl_down_sync(~0u, a, d)) * T(HALF); " \
             "if (i < n && t % 32 == 0) { STORE }"],
    [:warps, "#{TILE} salt += __popc(__ballot_sync(~0u, bits(a) & 2)); if (i >= n) return; STORE"]
  ].map { |fields| Traversal.new(*fields) }.freeze

  # The sizes of a launch over `w` by `h` elements.
  class Shape
    BLOCKS = [1, 7, 32, 32, 48, 64, 64, 96, 128, 128, 256, 256].freeze

    def initialize(random, w, h, block)
      @random = random
      @w = w
      @h = h
      @block = block
    end

    def flat = { grid: blocks(@w * @h) + [0, 0, 0, 1].sample(random: @random), block: @block }

    def warps = (@block = [@block / 32 * 32, 32].max) && flat

    def exact = (@block = @block.gcd(@w * @h)) && { grid: blocks(@w * @h), block: @block }

    def any = { grid: [blocks(@w * @h) / @random.rand(1..5), 1].max + @random.rand(2), block: @block }

    def triples = { grid: blocks(@w * @h, 3 * @block), block: @block }

    def block_rows = { grid: @h, block: @block }

    def thread_rows = { grid: blocks(@h), block: @block }

    def plane
      block = [[16, 16], [16, 16], [32, 4], [8, 4], [5, 3], [@block, 1]].sample(random: @random)
      { grid: [blocks(@w, block[0]), blocks(@h, block[1])], block: }
    end

    def cubes = { grid: [blocks(@w * @h, 128), 1, 2], block: [8, 2, 4] }

    private

    def blocks(count, size = @block) = (count + size - 1) / size
  end
end
