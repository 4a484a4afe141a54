"""CuPy's own conjugate gradients, as a worker for the jobs in lineup.rb. Its arguments: the matrix file; the requests.

It has the example solver's preconditioner, tolerance and first guess, and builds the matrices by itself.
"""

import inspect
import math
import sys
from time import perf_counter_ns

try:
    import cupy
except ModuleNotFoundError:
    print("absent", flush=True)
    sys.exit()

import numpy
from cupyx.scipy.sparse import csr_matrix
from cupyx.scipy.sparse.linalg import LinearOperator, cg

RESIDUAL = 1e-8
TOLERANCE = 1e-5
RESIDUAL_KEYWORD = "rtol" if "rtol" in inspect.signature(cg).parameters else "tol"  # Renamed in CuPy 14.

# The rows, columns and values of a symmetric matrix's lower triangle.
Triangle = tuple[numpy.ndarray, numpy.ndarray, numpy.ndarray]


def read_triangle(path: str) -> Triangle:
    rows, columns, values = numpy.loadtxt(path, comments="%")[1:].T
    return rows.astype(numpy.int64) - 1, columns.astype(numpy.int64) - 1, values


def poisson_triangle(side: int) -> Triangle:
    every = numpy.arange(side * side)
    with_left, with_above = every[every % side != 0], every[side:]
    rows = numpy.concatenate([every, with_left, with_above])
    columns = numpy.concatenate([every, with_left - 1, with_above - side])
    return rows, columns, numpy.where(rows == columns, 4.0, -1.0)


class Solving:
    def __init__(self, n: int, triangle: Triangle) -> None:
        rows, columns, values = triangle
        off = rows != columns
        diagonal = cupy.asarray(numpy.bincount(rows[~off], values[~off], n))
        rows, columns = numpy.concatenate([rows, columns[off]]), numpy.concatenate([columns, rows[off]])
        values = numpy.concatenate([values, values[off]])
        order = numpy.lexsort((columns, rows))
        starts = numpy.concatenate([[0], numpy.cumsum(numpy.bincount(rows, minlength=n))])
        arrays = (values[order], columns[order].astype(numpy.int32), starts.astype(numpy.int32))

        self._matrix = csr_matrix(tuple(cupy.asarray(array) for array in arrays), shape=(n, n))
        self._b = cupy.asarray(numpy.bincount(rows, values, n))
        self._jacobi = LinearOperator((n, n), matvec=lambda r: r / diagonal, dtype=numpy.float64)
        self.iterations = 0
        self._solve(self._count)  # Also compiles CuPy's kernels.

    def sample(self) -> tuple[int, int]:
        started = perf_counter_ns()
        x = self._solve(None)
        nanoseconds = perf_counter_ns() - started
        return nanoseconds, int((abs(cupy.asnumpy(x) - 1) <= TOLERANCE).sum())

    def _count(self, _x: cupy.ndarray) -> None:
        self.iterations += 1

    def _solve(self, callback) -> cupy.ndarray:
        x, _ = cg(self._matrix, self._b, M=self._jacobi, atol=0.0, callback=callback, **{RESIDUAL_KEYWORD: RESIDUAL})
        cupy.cuda.get_current_stream().synchronize()
        return x


def serve(path: str, requests: list[str]) -> None:
    jobs = {}
    for job, *_, elements in map(str.split, requests):
        if job == "solve_file":
            jobs[job, elements] = Solving(int(elements), read_triangle(path))
        elif job == "solve_poisson":
            jobs[job, elements] = Solving(int(elements), poisson_triangle(math.isqrt(int(elements))))

    print(f"ready CuPy {cupy.__version__}, iterations {[job.iterations for job in jobs.values()]}", flush=True)
    for line in sys.stdin:
        job, *_, elements = line.split()
        solving = jobs.get((job, elements))
        print("sample {} {}".format(*solving.sample()) if solving else "unsupported", flush=True)


if __name__ == "__main__":
    serve(sys.argv[1], sys.argv[2:])
