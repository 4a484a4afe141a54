"""torch.compile in a CUDA graph."""

import os

# Other workers are compiling too, and a pool of compilers would still be starting or ending during the samples.
os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")

import torch


class Fuser:
    library = torch
    description = f"PyTorch {torch.__version__}"

    def __init__(self) -> None:
        torch.set_grad_enabled(False)
        self._stream = torch.cuda.Stream()
        torch.cuda.set_stream(self._stream)
        self.wait = self._stream.synchronize

    def upload(self, array):
        return torch.tensor(array, device="cuda")

    def fuse(self, function):
        return torch.compile(function, dynamic=False)

    def capture(self, function, *arrays):
        """What replays the fused function, and the array that holds its result."""
        fused = self.fuse(function)
        return self.record(lambda: fused(*arrays))

    def record(self, work):
        for _ in range(3):  # These compile and tune, which a capture does not allow.
            work()
        self.wait()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=self._stream):
            result = work()
        self._work = work  # The graph does not keep its kernels loaded.
        return graph.replay, result
