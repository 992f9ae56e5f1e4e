"""Converting a sentence-transformers model to ONNX, and checking it against the original.

Runs as its own process, so that torch never shares one with LightGBM's or faiss's OpenMP.
"""

import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from sentence_transformers import CrossEncoder, SentenceTransformer

from ltr.neural.network import GRAPH, MANIFEST, TOKENIZER, NetworkKind, NetworkManifest, OnnxNetwork, Precision, Text

MIN_COSINE = 0.97  # the worst probe's; int8 usually gives 0.99
MIN_CORRELATION = 0.98
MAX_TOKENS = 512

_QUERIES = ["red running shoes", "how do vaccines train the immune system", "RTX-4090", "防水的蓝牙耳机"]
_PASSAGES = [
    "Light trainers in crimson mesh, made for long runs on the road.",
    "A vaccine shows the body a harmless piece of a germ, so that antibodies are ready for the real one. " * 8,
    "The GeForce RTX 4090 is a graphics card with 24 GB of memory.",
    "这款无线耳机支持蓝牙连接，下雨天也可以放心使用。",
]


class _OneText(torch.nn.Module):
    """The whole model, pooling included, for one unpadded text."""

    def __init__(self, model: Any, kind: NetworkKind) -> None:
        super().__init__()
        self.model = model
        self.kind = kind

    def forward(self, ids: torch.Tensor, types: torch.Tensor) -> Any:
        inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
        if "token_type_ids" in self.model.tokenizer.model_input_names:
            inputs["token_type_ids"] = types
        return self.model(inputs)["sentence_embedding" if self.kind == "encoder" else "scores"]


def export(name: str, kind: NetworkKind, folder: Path) -> None:
    # Eager attention makes a third fewer nodes than the fused kind, which ONNX has to spell out.
    loader: Any = SentenceTransformer if kind == "encoder" else CrossEncoder
    model = loader(name, device="cpu", model_kwargs={"attn_implementation": "eager"})
    tokenizer = getattr(model.tokenizer, "backend_tokenizer", model.tokenizer)
    tokenizer.save(str(folder / TOKENIZER))
    weights = hashlib.sha256()
    for tensor in model.state_dict().values():
        weights.update(tensor.float().numpy().tobytes())
    max_tokens = int(min(model.max_seq_length or MAX_TOKENS, MAX_TOKENS))
    try:
        precision, agreement = _smallest_faithful_graph(model, kind, folder, max_tokens)
    except Exception as error:  # any architecture may defeat the exporter; the original still runs
        print(f"ONNX export failed: {error}", file=sys.stderr)
        precision, agreement = "original", 1.0
    manifest = NetworkManifest(
        name=name, weights=weights.hexdigest()[:16], precision=precision, agreement=agreement, max_tokens=max_tokens
    )
    (folder / MANIFEST).write_text(manifest.model_dump_json(), encoding="utf-8")


def _smallest_faithful_graph(model: Any, kind: NetworkKind, folder: Path, max_tokens: int) -> tuple[Precision, float]:
    full = folder / "float32.onnx"
    graph = folder / GRAPH
    ids = torch.tensor([model.tokenizer(_QUERIES[0])["input_ids"]])
    torch.onnx.export(
        _OneText(model, kind).eval(),
        (ids, torch.zeros_like(ids)),
        str(full),
        input_names=["ids", "types"],
        dynamic_axes={"ids": {1: "tokens"}, "types": {1: "tokens"}},
        opset_version=17,
        dynamo=False,
    )

    def quantize(seven_bits: bool) -> None:
        # Per channel: one scale for a whole matrix moved cosines ten times as far, at the same speed.
        quantize_dynamic(full, graph, weight_type=QuantType.QInt8, per_channel=True, reduce_range=seven_bits)

    attempts: list[tuple[Precision, Callable[[], object]]] = [
        ("int8", lambda: quantize(seven_bits=False)),
        ("int7", lambda: quantize(seven_bits=True)),  # x86 processors without VNNI overflow on the full range
        ("float32", lambda: full.replace(graph)),
    ]
    for precision, write in attempts:
        write()
        agreement = _agreement(model, kind, OnnxNetwork(folder, max_tokens))
        if agreement >= (MIN_COSINE if kind == "encoder" else MIN_CORRELATION):
            full.unlink(missing_ok=True)
            return precision, agreement
    graph.unlink()
    return "original", 1.0


def _agreement(model: Any, kind: NetworkKind, network: OnnxNetwork) -> float:
    if kind == "encoder":
        texts = _QUERIES + _PASSAGES
        ours = np.array([network.run(text) for text in texts])
        theirs = model.encode(texts, prompt="", normalize_embeddings=True)
        return float(((ours * theirs).sum(axis=1) / np.linalg.norm(ours, axis=1)).min())
    pairs: list[Text] = [(query, passage) for query in _QUERIES for passage in _PASSAGES]
    original = model.predict(pairs, activation_fn=torch.nn.Identity())
    return float(np.corrcoef([network.run(pair)[0] for pair in pairs], original)[0, 1])


if __name__ == "__main__":
    try:
        export(sys.argv[1], "encoder" if sys.argv[2] == "encoder" else "cross-encoder", Path(sys.argv[3]))
    except Exception as failure:  # the parent shows this one line
        sys.exit(f"{type(failure).__name__}: {' '.join(str(failure).split())[:300]}")
