"""Fetches all-MiniLM-L6-v2, and answers as Hugging Face's tokenizer and onnxruntime do.

Reads {"tokenize": [text], "embed": [text]} and writes {"folder", "ids", "vectors"}, or {"missing": reason}.
"""

import json
import sys

MAX_TOKENS = 256


def answer(request):
    try:
        import huggingface_hub
        import numpy
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        files = ["*.json", "vocab.txt", "model.safetensors"]
        folder = huggingface_hub.snapshot_download("sentence-transformers/all-MiniLM-L6-v2", allow_patterns=files)
        onnx = huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    except Exception as error:
        return {"missing": f"{type(error).__name__}: {error}"}

    settings = Tokenizer.from_file(f"{folder}/tokenizer.json")
    settings.padding = None
    settings.truncation = Truncation(max_length=MAX_TOKENS)
    tokenizer = settings.compile()
    session = onnxruntime.InferenceSession(onnx, providers=["CPUExecutionProvider"])

    def embed(text):
        ids = numpy.array([tokenizer.encode(text).ids])
        inputs = {"input_ids": ids, "attention_mask": numpy.ones_like(ids), "token_type_ids": numpy.zeros_like(ids)}
        mean = session.run(None, inputs)[0][0].mean(axis=0)
        return (mean / numpy.linalg.norm(mean)).tolist()

    return {
        "folder": folder,
        "ids": [tokenizer.encode(text).ids for text in request["tokenize"]],
        "vectors": [embed(text) for text in request["embed"]],
    }


json.dump(answer(json.load(sys.stdin.buffer)), sys.stdout)
