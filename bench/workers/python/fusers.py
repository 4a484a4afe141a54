"""torch.compile or cupy.fuse, replayed as a CUDA graph, as the worker for one row. Its arguments: which; the request.

harness/worker.rb describes the protocol, and harness/rows.rb the jobs.
"""

import importlib
import importlib.util
import sys
from time import perf_counter_ns

LIBRARIES = {"torch.compile": ("torch", "torch_fuser"), "cupy.fuse": ("cupy", "cupy_fuser")}


def serve(name: str, request: str) -> None:
    library, module = LIBRARIES[name]
    if importlib.util.find_spec(library) is None:
        print("absent", flush=True)
        return

    from fused_works import WORKS  # It needs NumPy, which comes with the library.

    job, nodes, calls, _, _, elements = request.split()
    fuser = importlib.import_module(module).Fuser()
    work = WORKS[job](fuser, int(nodes), int(calls), int(elements))
    print(f"ready {fuser.description}, in a CUDA graph", flush=True)
    replay, wait, turns = work.replay, fuser.wait, range(int(calls))
    for _ in sys.stdin:
        work.reset()
        wait()
        started = perf_counter_ns()
        for _ in turns:
            replay()
            wait()
        nanoseconds = perf_counter_ns() - started
        print(f"sample {nanoseconds} {work.count()}", flush=True)


if __name__ == "__main__":
    serve(*sys.argv[1:])
