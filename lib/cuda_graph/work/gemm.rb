# frozen_string_literal: true

# Matrix products: the verb, its `add_*` method, and how a node of this type is read and drawn.
module CudaGraph
  class Stream # :nodoc:
    # Sets `c` to `alpha * a * b + beta * c + bias`. The matrices are row-major, and of one float dtype, but 16-bit
    # inputs can have a `float32` result.
    # @param a [Buffer] m × k, or k × m with `transpose_a`
    # @param b [Buffer] k × n, or n × k with `transpose_b`
    # @param c [Buffer] m × n; it must not overlap `a` or `b`
    # @param alpha [Numeric, Param]
    # @param beta [Numeric, Param] with 0, `c` is not read
    # @param batch [Integer] the number of products
    # @param lda [Integer, nil] elements from one row of `a` to the next, and so `ldb` and `ldc`; by default, no gap
    # @param stride_a [Integer, nil] the same from one matrix to the next; with 0, all products share one
    # @param bias [Buffer, nil] `n` elements of the dtype of `c`, added to each of its rows
    # @param tf32 [Boolean] whether `float32` inputs may be rounded to TF32, which is faster
    # @return [Node, self]
    def gemm(a, b, c, m:, n:, k:, alpha: 1, beta: 0, transpose_a: false, transpose_b: false,
             batch: 1, lda: nil, ldb: nil, ldc: nil, stride_a: nil, stride_b: nil, stride_c: nil, bias: nil,
             tf32: false, label: nil)
      Native.add_work(self, label, :gemm, a, b, c, m, n, k, alpha, beta, transpose_a, transpose_b,
                      batch, lda, ldb, ldc, stride_a, stride_b, stride_c, bias, tf32)
    end
  end

  class Graph # :nodoc:
    # @see Stream#gemm
    # @return [Node]
    def add_gemm(a, b, c, m:, n:, k:, alpha: 1, beta: 0, transpose_a: false, transpose_b: false,
                 batch: 1, lda: nil, ldb: nil, ldc: nil, stride_a: nil, stride_b: nil, stride_c: nil, bias: nil,
                 tf32: false, after: nil, label: nil)
      Native.add_work([self, after], label, :gemm, a, b, c, m, n, k, alpha, beta, transpose_a, transpose_b,
                      batch, lda, ldb, ldc, stride_a, stride_b, stride_c, bias, tf32)
    end
  end

  class Node # :nodoc:
    # @return [Buffer, nil] a gemm's left matrix
    def a = setting(:a)

    # @return [Buffer, nil] a gemm's right matrix
    def b = setting(:b)

    # @return [Buffer, nil] a gemm's result
    def c = setting(:c)

    # @return [Integer, nil] the rows of a gemm's result
    def m = setting(:m)

    # @return [Integer, nil] the columns of a gemm's result
    def n = setting(:n)

    # @return [Integer, nil] the terms in each of a gemm's sums
    def k = setting(:k)

    # @return [Numeric, Param, nil]
    def alpha = setting(:alpha)

    # @return [Numeric, Param, nil]
    def beta = setting(:beta)

    # @return [Boolean, nil]
    def transpose_a = setting(:transpose_a)

    # @return [Boolean, nil]
    def transpose_b = setting(:transpose_b)

    # @return [Integer, nil] a gemm's number of products
    def batch = setting(:batch)

    # @return [Integer, nil] of a gemm, in elements
    def lda = setting(:lda)

    # @return [Integer, nil] of a gemm, in elements
    def ldb = setting(:ldb)

    # @return [Integer, nil] of a gemm, in elements
    def ldc = setting(:ldc)

    # @return [Integer, nil] of a gemm, in elements
    def stride_a = setting(:stride_a)

    # @return [Integer, nil] of a gemm, in elements
    def stride_b = setting(:stride_b)

    # @return [Integer, nil] of a gemm, in elements
    def stride_c = setting(:stride_c)

    # @return [Buffer, nil]
    def bias = setting(:bias)

    # @return [Boolean, nil]
    def tf32 = setting(:tf32)
  end

  class Sketch # :nodoc:
    private

    def gemm_details(node)
      dtypes = [node.a, node.c].map(&:dtype).uniq.join(" to ")
      extras = [*words(gemm_layout(node)), ("with bias" if node.bias), ("tf32" if node.tf32)]
      ["#{node.m}x#{node.k} by #{node.k}x#{node.n} #{dtypes}", *extras.compact].join(", ")
    end

    # What differs from one packed matrix for each operand.
    def gemm_layout(node)
      settings = Native.node_settings(node)
      packed = { lda: node.transpose_a ? node.m : node.k, ldb: node.transpose_b ? node.k : node.n, ldc: node.n }
      batch = node.batch == 1 ? {} : settings.slice(:batch, :stride_a, :stride_b, :stride_c)
      batch.merge(settings.slice(*packed.keys).reject { |name, elements| elements == packed[name] })
    end
  end
end
