"""Converting a sentence-transformers model to ONNX, and checking it against the original.

Runs as its own process, so that torch never shares one with LightGBM's or faiss's OpenMP.
"""

import hashlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import starmap
from pathlib import Path
from typing import Any, cast

import numpy as np
import onnx
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.transformers.fusion_options import FusionOptions
from onnxruntime.transformers.optimizer import optimize_model
from sentence_transformers.base.modules import Router
from sentence_transformers.multi_vector_encoder.modules import MultiVectorMask
from sentence_transformers.sentence_transformer.modules import Pooling, StaticEmbedding
from sentence_transformers.sparse_encoder.modules import SparseStaticEmbedding

from ltr.neural.network import (
    GRAPH,
    MANIFEST,
    TOKENIZER,
    UNKNOWN_TOKENS,
    NetworkKind,
    NetworkManifest,
    OnnxNetwork,
    Precision,
    Reading,
    Side,
    Text,
)
from ltr.neural.original import OriginalNetwork, downloaded_revision, load_original, relevance_logits, stored_prompt
from ltr.runtime.arrays import Floats

LEAST_COSINE = 0.97  # the worst probe's; int8 usually gives 0.99
LEAST_CORRELATION = 0.98  # of a cross-encoder's scores
MAX_TOKENS = 512
# x86 processors without VNNI overflow on int8's full range.
_SMALLEST_FIRST: tuple[Precision, ...] = ("int8", "int7", "mixed", "float32")
_FULL_GRAPH = "float32.onnx"

_QUERIES = ["red running shoes", "how do vaccines train the immune system", "RTX-4090", "防水的蓝牙耳机"]
_PASSAGES = [
    "Light trainers in crimson mesh, made for long runs on the road.",
    "A vaccine shows the body a harmless piece of a germ, so that antibodies are ready for the real one. " * 8,
    "The GeForce RTX 4090 is a graphics card with 24 GB of memory.",
    "这款无线耳机支持蓝牙连接，下雨天也可以放心使用。",
]


class _OneText(torch.nn.Module):
    """One side of a model, pooling included, for one text."""

    def __init__(self, model: Any, kind: NetworkKind, side: Side) -> None:
        super().__init__()
        self.model = model
        self.kind = kind
        self.side = side

    def forward(self, ids: torch.Tensor, types: torch.Tensor, mask: torch.Tensor, prompt_tokens: torch.Tensor) -> Any:
        modules = _modules_of(self.model, self.side)
        # Only an expanded query has tokens to ignore, and a constant mask is folded away.
        features = {
            "input_ids": ids,
            "attention_mask": mask if self.kind == "late-interaction" else torch.ones_like(ids),
        }
        if "token_type_ids" in getattr(modules[0].tokenizer, "model_input_names", ()):
            features["token_type_ids"] = types
        for module in modules:
            if isinstance(module, Pooling) and not module.include_prompt:
                features["attention_mask"] = (torch.ones_like(ids).cumsum(1) > prompt_tokens).long()
            if isinstance(module, StaticEmbedding):  # whose bag of embeddings ONNX lacks
                total = torch.nn.functional.embedding(ids, module.embedding.weight).sum(1)
                features["sentence_embedding"] = total / torch.ones_like(ids).sum().clamp(min=1)
            elif not isinstance(module, MultiVectorMask):  # its tokens are skipped outside the graph
                features = module(features)
        if self.kind == "cross-encoder":
            return relevance_logits(self.model, features["scores"])
        if self.kind == "late-interaction":
            return features["token_embeddings"]
        return features["sentence_embedding"][:, : getattr(self.model, "truncate_dim", None)]


def export(model: Any, kind: NetworkKind, folder: Path, name: str, revision: str | None = None) -> NetworkManifest:
    weights = hashlib.sha256()
    for tensor in model.state_dict().values():
        weights.update(tensor.float().numpy().tobytes())
    is_routed = any(isinstance(module, Router) for module in model)
    manifest = NetworkManifest(
        name=name,
        revision=revision,
        weights=weights.hexdigest()[:16],
        precision="original",
        agreement=1,
        max_tokens=_max_tokens(model, "document"),
        query=_reading(model, "query", "query" if is_routed else "."),
        document=_reading(model, "document", "."),
    )
    sides: dict[Side, Path] = {"document": folder, "query": folder / "query"} if is_routed else {"document": folder}
    for side, place in sides.items():
        place.mkdir(exist_ok=True)
        tokenizer = _modules_of(model, side)[0].tokenizer
        getattr(tokenizer, "backend_tokenizer", tokenizer).save(str(place / TOKENIZER))
    try:
        manifest = _smallest_faithful_graphs(model, kind, sides, manifest)
    except Exception as error:  # any architecture may defeat the exporter; every load then tells of it
        manifest = manifest.model_copy(update={"fault": _in_one_line(error)})
    for path in [*folder.rglob(_FULL_GRAPH), *(folder.rglob(GRAPH) if manifest.fault else ())]:
        path.unlink()
    (folder / MANIFEST).write_text(manifest.model_dump_json(), encoding="utf-8")
    return manifest


def _modules_of(model: Any, side: Side) -> list[Any]:
    modules: list[Any] = []
    for module in model:
        if isinstance(module, Router):
            routes: Any = module.sub_modules
            modules += routes[side if side in routes else module.default_route]
        else:
            modules.append(module)
    return modules


def _max_tokens(model: Any, side: Side) -> int:
    first = _modules_of(model, side)[0]
    expansion = getattr(first, "query_expansion", None)
    if side == "query" and expansion and expansion["strategy"] == "fixed":
        return int(expansion["length"])
    return int(min(getattr(first, f"{side}_length", None) or first.max_seq_length or MAX_TOKENS, MAX_TOKENS))


def _reading(model: Any, side: Side, folder: str) -> Reading:
    first, *rest = _modules_of(model, side)
    found: dict[str, Any] = {}
    if side == "query" and (expansion := getattr(first, "query_expansion", None)):
        found["expanded_to"] = expansion["length"]
        token = expansion["token"] or first.tokenizer.mask_token
        found["expansion_token"] = first.tokenizer.convert_tokens_to_ids(token)
        found["attends_to_expansion"] = expansion["attend"]
    for module in rest:
        if isinstance(module, MultiVectorMask) and side in module.skiplist_tasks:
            skipped = first.tokenizer.convert_tokens_to_ids(module.skiplist_words)
            found["skipped_tokens"] = [token for token in skipped if token != first.tokenizer.unk_token_id]
    return Reading(
        folder=folder,
        prompt=stored_prompt(model, side),
        max_tokens=_max_tokens(model, side),
        special_tokens=not isinstance(first, StaticEmbedding | SparseStaticEmbedding),
        **found,
    )


def _smallest_faithful_graphs(
    model: Any, kind: NetworkKind, sides: dict[Side, Path], manifest: NetworkManifest
) -> NetworkManifest:
    probes = _probes(model, kind)
    expected = list(starmap(OriginalNetwork(model, kind).run, probes))
    for side, place in sides.items():
        _write_full_graph(model, kind, side, place / _FULL_GRAPH)
    agreement = 0.0
    for precision in _SMALLEST_FIRST:
        for place in sides.values():
            _write_graph(place, precision)
        network = OnnxNetwork(sides["document"], manifest)
        agreement = _agreement(list(starmap(network.run, probes)), expected, kind)
        if agreement >= (LEAST_CORRELATION if kind == "cross-encoder" else LEAST_COSINE):
            return manifest.model_copy(update={"precision": precision, "agreement": agreement})
    raise ValueError(f"its ONNX graph agrees with it only to {agreement:.2f}")


def _write_full_graph(model: Any, kind: NetworkKind, side: Side, path: Path) -> None:
    bert: Any = getattr(_modules_of(model, side)[0], "auto_model", None)
    # Fusing attention saves a sixth on a query, but loses on a cross-encoder's long pairs.
    is_fused = kind == "encoder" and bert is not None and bert.config.model_type == "bert"
    if is_fused:
        bert.set_attn_implementation("eager")  # the form that onnxruntime recognises
    ids = torch.arange(1, 8)[None]
    torch.onnx.export(
        _OneText(model, kind, side).eval(),
        (ids, torch.zeros_like(ids), torch.tensor([[1, 1, 1, 1, 1, 0, 0]]), torch.tensor([[2]])),
        str(path),
        input_names=["ids", "types", "mask", "prompt_tokens"],
        dynamic_axes={name: {1: "tokens"} for name in ("ids", "types", "mask")},
        opset_version=17,
        dynamo=False,
    )
    if is_fused:
        _fuse_attention(path, bert.config.num_attention_heads, bert.config.hidden_size)


def _fuse_attention(path: Path, heads: int, hidden_size: int) -> None:
    options = FusionOptions("bert")
    options.enable_skip_layer_norm = False  # slower on a CPU
    options.enable_embed_layer_norm = False
    fused = optimize_model(str(path), "bert", heads, hidden_size, options, opt_level=0)
    fused.save_model_to_file(str(path))


def _write_graph(folder: Path, precision: Precision) -> None:
    full = folder / _FULL_GRAPH
    if precision == "float32":
        full.replace(folder / GRAPH)
        return
    # Per channel: one scale for a whole matrix moved cosines ten times as far, at the same speed.
    quantize_dynamic(
        full,
        folder / GRAPH,
        weight_type=QuantType.QInt8,
        per_channel=True,
        reduce_range=precision == "int7",
        nodes_to_exclude=_narrowing_layers(full) if precision == "mixed" else [],
        extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},  # which ONNX cannot infer after a fused node
    )


def _narrowing_layers(path: Path) -> list[str]:
    """Their inputs have a few huge values, which cost ColBERT's vectors 0.04 in cosine if they are rounded."""
    graph = onnx.load(path).graph
    narrowing = {each.name for each in graph.initializer if len(each.dims) == 2 and each.dims[0] > 2 * each.dims[1]}
    return [node.name for node in graph.node if node.op_type == "MatMul" and node.input[1] in narrowing]


def _probes(model: Any, kind: NetworkKind) -> list[tuple[Text, Side]]:
    """Only in scripts that the model can read, since what it makes of unknown tokens is noise."""
    tokenizer = _modules_of(model, "document")[0].tokenizer
    encode = getattr(tokenizer, "backend_tokenizer", tokenizer).encode
    queries, passages = (
        [text for text in texts if text.isascii() or UNKNOWN_TOKENS.isdisjoint(encode(text).tokens)]
        for texts in (_QUERIES, _PASSAGES)
    )
    if kind == "cross-encoder":
        return [((query, passage), "document") for query in queries for passage in passages]
    of_queries: list[tuple[Text, Side]] = [(query, "query") for query in queries]
    return of_queries + [(passage, "document") for passage in passages]


def _agreement(ours: list[Floats], theirs: list[Floats], kind: NetworkKind) -> float:
    if kind == "cross-encoder":
        return float(np.corrcoef(np.ravel(ours), np.ravel(theirs))[0, 1])
    return min(map(_cosine, ours, theirs))


def _cosine(ours: Floats, theirs: Floats) -> float:
    if ours.shape != theirs.shape:
        return 0
    if not (ours.any() or theirs.any()):  # a static model knows no word of it
        return 1
    return float(np.vdot(ours, theirs)) / max(float(np.linalg.norm(ours) * np.linalg.norm(theirs)), 1e-12)


def _in_one_line(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"


@contextmanager
def exiting_with_one_line() -> Iterator[None]:
    """The parent process shows it."""
    try:
        yield
    except Exception as failure:
        sys.exit(_in_one_line(failure))


def _main(name: str, kind: NetworkKind, folder: Path, revision: str | None) -> None:
    model = load_original(name, kind, revision)
    export(model, kind, folder, name, downloaded_revision(name, revision))


if __name__ == "__main__":
    with exiting_with_one_line():
        _main(sys.argv[1], cast(NetworkKind, sys.argv[2]), Path(sys.argv[3]), sys.argv[4] or None)
