"""A model as sentence-transformers runs it: the reference for its ONNX graph, and the stand-in where none agrees."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub import try_to_load_from_cache
from sentence_transformers import CrossEncoder, MultiVectorEncoder, SentenceTransformer, SparseEncoder

from ltr.neural.network import NetworkKind, Side, Text
from ltr.runtime.arrays import Floats

_LOADERS: dict[NetworkKind, Any] = {
    "encoder": SentenceTransformer,
    "cross-encoder": CrossEncoder,
    "late-interaction": MultiVectorEncoder,
    "sparse": SparseEncoder,
}
_RELEVANT_LABELS = ("relevant", "positive", "true", "yes", "entailment", "match", "duplicate")


def load_original(name: str, kind: NetworkKind, revision: str | None, device: str = "cpu") -> Any:
    """In single precision, since a processor is slow at half precision and ONNX cannot quantise it."""
    # Eager attention makes a third fewer nodes than the fused kind, which ONNX has to spell out.
    options = {"attn_implementation": "eager"}
    model = _LOADERS[kind](name, revision=revision, device=device, model_kwargs=options).float().eval()
    if kind == "cross-encoder" and model.num_labels > 2:
        raise ValueError(f"it gives {model.num_labels} labels for a pair, and a ranking needs one or two")
    return model


def downloaded_revision(name: str, revision: str | None) -> str | None:
    """The hub's commit that has just been loaded. None for a folder."""
    if Path(name).is_dir():
        return None
    repositories = [name] if "/" in name else [f"sentence-transformers/{name}", f"cross-encoder/{name}", name]
    for repository in repositories:
        for file in ("modules.json", "config.json"):
            if isinstance(path := try_to_load_from_cache(repository, file, revision=revision), str):
                return Path(path).parent.name
    return None


def stored_prompt(model: Any, side: Side) -> str:
    """The one that `encode_query`, `encode_document` or `predict` would use."""
    names: tuple[str, ...] = ("query",) if side == "query" else ("document", "passage", "corpus")
    if isinstance(model, CrossEncoder):
        names = ()
    name = next((each for each in names if each in model.prompts), model.default_prompt_name)
    return model.prompts.get(name) or ""


def relevance_logits(model: Any, logits: Any) -> Any:
    """[pair], from [pair, label]. With two labels, the log odds of the one that says "relevant"."""
    if model.num_labels == 1:
        return logits.reshape(-1)
    odds = logits[:, 1] - logits[:, 0]
    return -odds if str(model.config.id2label[0]).lower() in _RELEVANT_LABELS else odds


class OriginalNetwork:
    def __init__(self, model: Any, kind: NetworkKind) -> None:
        self._model = model
        self._kind = kind

    def run(self, text: Text, side: Side = "document", prompt: str | None = None) -> Floats:
        model = self._model
        if self._kind == "cross-encoder":
            logits = model.predict([text], activation_fn=torch.nn.Identity(), show_progress_bar=False)
            return np.asarray(relevance_logits(model, logits))
        encode = model.encode_query if side == "query" else model.encode_document
        output = encode([text], prompt=prompt, show_progress_bar=False)[0]
        return np.asarray(output.to_dense() if self._kind == "sparse" else output, np.float32)
