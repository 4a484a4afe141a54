"""The encoder as transformers' BertModel, under torch.compile and in a CUDA graph. Its argument is the row's request.

As in encoder.rb, the weights are random, the products are float32 and not TF32, and a run goes from ids in pinned
memory to an embedding in pinned memory.
"""

import importlib.util
import os
import sys
from pathlib import Path
from time import perf_counter_ns

if not all(importlib.util.find_spec(library) for library in ("torch", "transformers")):
    print("absent", flush=True)
    sys.exit()

os.environ.setdefault("HF_HUB_OFFLINE", "1")
sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "workers" / "python"))

from torch_fuser import Fuser  # First, since it sets up the compiler.

import torch
import transformers

HEAD_SIZE = 32
TOLERANCE = 1e-5


def encoder(layers: int, hidden: int, tokens: int):
    """A function from ids to an embedding, and the size of its vocabulary."""
    config = transformers.BertConfig(
        hidden_size=hidden,
        num_hidden_layers=layers,
        num_attention_heads=hidden // HEAD_SIZE,
        intermediate_size=4 * hidden,
    )
    with torch.device("cuda"):
        model = transformers.BertModel(config, add_pooling_layer=False).eval()
        inputs = {"token_type_ids": torch.zeros(1, tokens, dtype=torch.long), "position_ids": torch.arange(tokens)[None]}
        mask = torch.zeros(1, 1, tokens, tokens)  # transformers may read a 2-D mask on the host, which ends a capture.
    takes_mask = int(transformers.__version__.split(".")[0]) >= 5

    def encode(ids):
        if takes_mask:
            states = model(input_ids=ids, attention_mask=mask, **inputs)[0]
        else:
            states = model.encoder(model.embeddings(input_ids=ids, **inputs), attention_mask=mask)[0]
        return torch.nn.functional.normalize(states.mean(1), dim=-1)

    return encode, config.vocab_size


def serve(request: str) -> None:
    layers, calls, _, tokens, hidden = map(int, request.split()[1:])
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.manual_seed(0)
    fuser = Fuser()
    encode, vocabulary = encoder(layers, hidden, tokens)
    sentence, output = torch.randint(vocabulary, (1, tokens)).pin_memory(), torch.empty(1, hidden).pin_memory()
    ids = sentence.to("cuda")
    expected = encode(ids).cpu()
    compiled = fuser.fuse(encode)

    def run() -> None:
        ids.copy_(sentence, non_blocking=True)
        output.copy_(compiled(ids), non_blocking=True)

    replay, _ = fuser.record(run)
    print(f"ready {fuser.description}, transformers {transformers.__version__}, in a CUDA graph", flush=True)
    for _ in sys.stdin:
        output.fill_(float("nan"))
        started = perf_counter_ns()
        for _ in range(calls):
            replay()
            fuser.wait()
        nanoseconds = perf_counter_ns() - started
        print(f"sample {nanoseconds} {int(((output - expected).abs() <= TOLERANCE).sum())}", flush=True)


if __name__ == "__main__":
    serve(sys.argv[1])
