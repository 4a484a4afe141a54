# frozen_string_literal: true

# Matrix products: the verb, its `add_*` method, and how a node of this type is read and drawn.
module CudaGraph
  class Stream # :nodoc:
    # Sets `c` to `alpha * a * b + beta * c`. The matrices are row-major, and of one float dtype.
    # @param a [Buffer] m × k, or k × m with `transpose_a`
    # @param b [Buffer] k × n, or n × k with `transpose_b`
    # @param c [Buffer] m × n; it must not overlap `a` or `b`
    # @param alpha [Numeric, Param]
    # @param beta [Numeric, Param] with 0, `c` is not read
    # @return [Node, self]
    def gemm(a, b, c, m:, n:, k:, alpha: 1, beta: 0, transpose_a: false, transpose_b: false, label: nil)
      keywords = { a:, b:, c:, m:, n:, k:, alpha:, beta:, transpose_a:, transpose_b: }
      Native.add_work(@state.sink, label, :gemm, keywords)
    end
  end

  class Graph # :nodoc:
    # @see Stream#gemm
    # @return [Node]
    def add_gemm(a, b, c, m:, n:, k:, alpha: 1, beta: 0, transpose_a: false, transpose_b: false, after: nil, label: nil)
      keywords = { a:, b:, c:, m:, n:, k:, alpha:, beta:, transpose_a:, transpose_b: }
      Native.add_work([self, after], label, :gemm, keywords)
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
  end

  class Sketch # :nodoc:
    private

    def gemm_details(node) = "#{node.m}x#{node.k} by #{node.k}x#{node.n} #{node.c.dtype}"
  end
end
