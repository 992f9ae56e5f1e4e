"""Running a prepared model on one text at a time.

int8 output depends on what else is in a batch, so nothing is ever batched: a text gives the same numbers
at indexing, training and serving, and no time goes on padding.
"""

from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np
import onnxruntime
from pydantic import BaseModel
from tokenizers import Tokenizer

from ltr.runtime.arrays import Floats

NetworkKind = Literal["encoder", "cross-encoder"]
Precision = Literal["int8", "int7", "float32", "original"]
Text = str | tuple[str, str]

GRAPH = "model.onnx"
TOKENIZER = "tokenizer.json"
MANIFEST = "manifest.json"


class NetworkManifest(BaseModel, frozen=True):
    name: str
    weights: str  # a digest, so that a model that changed under its name counts as another
    precision: Precision
    agreement: float  # with the original, on the probes
    max_tokens: int


class Network(Protocol):
    def run(self, text: Text) -> Floats: ...


def load_tokenizer(folder: Path) -> Tokenizer:
    tokenizer: Tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def load_network(folder: Path, kind: NetworkKind, manifest: NetworkManifest) -> Network:
    if manifest.precision == "original":
        return OriginalNetwork(manifest.name, kind)
    return OnnxNetwork(folder, manifest.max_tokens)


class OnnxNetwork:
    def __init__(self, folder: Path, max_tokens: int) -> None:
        onnxruntime.disable_telemetry_events()  # a caller may have imported it before ltr
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # callers run texts side by side instead
        options.log_severity_level = 3
        # A tenth faster, and the check against the original covers it.
        options.add_session_config_entry("optimization.enable_gelu_approximation", "1")
        self._session = onnxruntime.InferenceSession(folder / GRAPH, options, providers=["CPUExecutionProvider"])
        self._takes_types = len(self._session.get_inputs()) > 1
        self._tokenizer = load_tokenizer(folder)
        self._tokenizer.enable_truncation(max_tokens)

    def run(self, text: Text) -> Floats:
        tokens = self._tokenizer.encode(text) if isinstance(text, str) else self._tokenizer.encode(*text)
        inputs = {"ids": np.array([tokens.ids], np.int64)}
        if self._takes_types:
            inputs["types"] = np.array([tokens.type_ids], np.int64)
        return np.ravel(self._session.run(None, inputs)[0])


class OriginalNetwork:
    """sentence-transformers itself, for a model that no ONNX graph reproduces."""

    def __init__(self, name: str, kind: NetworkKind) -> None:
        import sentence_transformers
        import torch

        loader = sentence_transformers.SentenceTransformer if kind == "encoder" else sentence_transformers.CrossEncoder
        self._model: Any = loader(name)
        self._logits = torch.nn.Identity()

    def run(self, text: Text) -> Floats:
        if isinstance(text, str):
            return np.ravel(self._model.encode(text, prompt="", show_progress_bar=False))
        return np.ravel(self._model.predict([text], activation_fn=self._logits, show_progress_bar=False))
