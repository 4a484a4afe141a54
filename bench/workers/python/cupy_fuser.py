"""cupy.fuse in a CUDA graph."""

from functools import partial

import cupy


class Fuser:
    library = cupy
    description = f"CuPy {cupy.__version__}"

    def __init__(self) -> None:
        self._stream = cupy.cuda.Stream(non_blocking=True)
        self._stream.use()
        self.wait = self._stream.synchronize

    def upload(self, array):
        return cupy.asarray(array)

    def capture(self, function, *arrays):
        """What replays the fused function, and the array that holds its result."""
        self._fused = cupy.fuse(function)  # The graph does not keep its kernel loaded.
        self._fused(*arrays)  # This compiles, and leaves a block in the pool for the result.
        self.wait()
        self._stream.begin_capture()
        result = self._fused(*arrays)
        return partial(self._stream.end_capture().launch, self._stream), result
