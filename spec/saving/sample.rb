# frozen_string_literal: true

# A graph with one of everything that a file holds. The fixture was made of it, so it must not change.
module SavedSample
  SOURCE = <<~CUDA
    struct Step { int* target; int amount; unsigned scale : 4; short weights[2]; };
    __constant__ int table[4];
    __device__ int calls;
    __device__ int* counter = &calls;

    __global__ void add(int* x, int amount) { x[threadIdx.x] += amount; }
    __global__ void step(Step s) {
      s.target[threadIdx.x] = s.target[threadIdx.x] * s.scale + s.amount + s.weights[threadIdx.x];
      atomicAdd(counter, 1);
    }
    __global__ void count_down(cudaGraphConditionalHandle more, int* left) { cudaGraphSetConditional(more, --*left > 0); }
    template <typename T> __global__ void look_up(T* x) { x[threadIdx.x] += table[threadIdx.x]; atomicAdd(&calls, 1); }
  CUDA

  # After one launch with `amount: 20`.
  EXPECTED = { x: [130, 231, 376, 479], tail: [376, 479], "out" => [130, 231, 376, 479], calls: [11],
               grid: [9, 0, 9, 0], product: [3.5, 5.0, 7.5, 11.0] }.freeze

  class << self
    def save(path, archs:)
      @program = CudaGraph.compile(SOURCE, name: "sample.cu")
      @program.global(:table, dtype: :int32).write([100, 200, 300, 400])
      x = ints(1, 2, 3, 4)
      buffers = { x:, tail: x.slice(2, 2), "out" => CudaGraph::PinnedBuffer.new(4, dtype: :int32),
                  calls: @program.global(:calls, dtype: :int32).tap { |calls| calls.write([5]) },
                  grid: ints(0, 0, 0, 0), product: CudaGraph::Buffer.new(4, dtype: :float32) }
      CudaGraph::Graph.capture(name: :sample) { |stream| record(stream, buffers) }.save(path, buffers:, archs:)
    end

    def run(graph, **options)
      graph.instantiate(**options).set(amount: 20).launch
      graph.buffers.transform_values(&:to_a)
    end

    private

    def ints(*values) = CudaGraph::Buffer.from(values, dtype: :int32)

    def add(stream, buffer, amount, **options) = stream.launch(@program[:add], buffer, amount, threads: 4, **options)

    def record(stream, buffers)
      stream.section("kernels") { kernels(stream, *buffers.values_at(:x, :tail)) }
      control_flow(stream, buffers[:x])
      child = CudaGraph::Graph.capture { |inner| add(inner, buffers[:x], 1) }
      2.times { stream.embed(child) }
      a = CudaGraph::Buffer.from([1, 2, 3, 4], dtype: :float32)
      stream.parallel(lambda { |it|
                        it.gemm(a, a, buffers[:product], m: 2, n: 2, k: 2, alpha: CudaGraph.param(:alpha, 0.5))
                      },
                      ->(it) { it.memset(buffers[:grid], 9, rows: 2, width: 1, pitch: 2) }, label: "join")
      stream.memcpy(from: buffers[:x], to: buffers["out"])
    end

    def kernels(stream, x, tail)
      amount = CudaGraph.param(:amount, 10)
      add(stream, x, amount, label: :first)
      stream.launch(@program[:step], { target: tail, amount:, scale: 2, weights: [1, 2] }, grid: 1, block: 2)
      stream.launch(@program["look_up<int>"], x, threads: 4)
      stream.scratch(4, dtype: :int32) do |copy|
        stream.memcpy(from: x, to: copy)
        add(stream, copy, 1)
        stream.memcpy(from: copy, to: x)
      end
    end

    def control_flow(stream, x)
      stream.if_then(ints(0), otherwise: ->(it) { add(it, x, 1) }) { |it| add(it, x, 1000) }
      stream.switch(ints(1), ->(it) { add(it, x, 1000) }, ->(it) { add(it, x, 2) })
      more = CudaGraph::Condition.new(default: 1)
      left = ints(3)
      stream.while_loop(more) do |it|
        add(it, x, 1)
        it.launch(@program[:count_down], more, left, threads: 1)
      end
    end
  end
end
