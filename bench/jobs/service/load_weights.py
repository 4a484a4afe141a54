"""Loads the safetensors file that its argument names to the GPU, as loading_weights.rb does."""

import importlib.util
import sys
from time import perf_counter_ns

if not all(importlib.util.find_spec(library) for library in ("torch", "safetensors")):
    print("absent", flush=True)
    sys.exit()

import safetensors
import torch
from safetensors.torch import load_file


def sample(path: str, expected: dict) -> tuple[int, bool]:
    started = perf_counter_ns()
    weights = load_file(path, device="cuda")
    torch.cuda.synchronize()
    nanoseconds = perf_counter_ns() - started
    # As integers, since random bits include NaNs.
    return nanoseconds, all(torch.equal(weights[name].view(torch.int32), bits) for name, bits in expected.items())


def serve(path: str) -> None:
    expected = {name: tensor.view(torch.int32).to("cuda") for name, tensor in load_file(path).items()}
    print(f"ready safetensors {safetensors.__version__}, PyTorch {torch.__version__}", flush=True)
    for _ in sys.stdin:
        nanoseconds, is_right = sample(path, expected)
        torch.cuda.empty_cache()  # A service loads once, so it finds no memory waiting in PyTorch's allocator.
        print(f"sample {nanoseconds} {int(is_right)}", flush=True)


if __name__ == "__main__":
    serve(sys.argv[1])
