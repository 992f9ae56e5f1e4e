"""Running a prepared model on one text at a time.

int8 output depends on what else is in a batch, so nothing is ever batched: a text gives the same numbers
at indexing, training and serving, and no time goes on padding.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, Protocol, Self

import numpy as np
import onnxruntime
from pydantic import BaseModel
from tokenizers import Tokenizer

from ltr.neural.packed import is_bento
from ltr.runtime.arrays import Floats

NetworkKind = Literal["encoder", "cross-encoder", "late-interaction", "sparse"]
Precision = Literal["int8", "int7", "mixed", "float32", "original"]
Side = Literal["query", "document"]  # a cross-encoder's pair is read as a document is
Text = str | tuple[str, str]

GRAPH = "model.onnx"
TOKENIZER = "tokenizer.json"
MANIFEST = "manifest.json"
UNKNOWN_TOKENS = frozenset({"[UNK]", "<unk>"})


class Reading(BaseModel, frozen=True):
    """How one side's text becomes tokens."""

    folder: str = "."  # of its graph and tokenizer; some models have separate layers for queries
    prompt: str = ""  # stored in the model
    max_tokens: int | None = None  # where it is not the model's
    special_tokens: bool = True
    expanded_to: int = 0  # ColBERT fills a query up with `expansion_token`
    expansion_token: int = 0
    attends_to_expansion: bool = False
    skipped_tokens: tuple[int, ...] = ()  # which late interaction gives no vector


class NetworkManifest(BaseModel, frozen=True):
    name: str
    revision: str | None = None  # its commit on the hub
    weights: str  # a digest, so that a model that changed under its name counts as another
    precision: Precision
    agreement: float  # with the original, on the probes
    fault: str | None = None  # why no ONNX graph stands in for the original
    max_tokens: int
    query: Reading = Reading()
    document: Reading = Reading()

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls.model_validate_json((folder / MANIFEST).read_bytes())

    def reading(self, side: Side) -> Reading:
        return self.query if side == "query" else self.document


class Network(Protocol):
    def run(self, text: Text, side: Side = "document", prompt: str | None = None) -> Floats:
        """A vector, a vector for each token, or a pair's one logit. The prompt is the model's own unless given."""


def load_tokenizer(folder: Path) -> Tokenizer:
    tokenizer: Tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def load_network(folder: Path, kind: NetworkKind, manifest: NetworkManifest) -> Network:
    if manifest.precision != "original":
        return OnnxNetwork(folder, manifest)
    from ltr.neural.original import OriginalNetwork, load_original  # which loads torch

    return OriginalNetwork(load_original(manifest.name, kind, manifest.revision), kind)


class OnnxNetwork:
    def __init__(self, folder: Path, manifest: NetworkManifest) -> None:
        self._manifest = manifest
        self._sessions = {name: _session(folder / name) for name in {manifest.query.folder, manifest.document.folder}}
        self._input_names = {name: _names(session.get_inputs()) for name, session in self._sessions.items()}
        self._tokenizers: dict[Side, Tokenizer] = {}
        side: Side
        for side in ("query", "document"):
            reading = manifest.reading(side)
            self._tokenizers[side] = load_tokenizer(folder / reading.folder)
            self._tokenizers[side].enable_truncation(reading.max_tokens or manifest.max_tokens)

    def run(self, text: Text, side: Side = "document", prompt: str | None = None) -> Floats:
        reading = self._manifest.reading(side)
        inputs = self._inputs(text, side, reading.prompt if prompt is None else prompt)
        wanted = {name: np.array([inputs[name]], np.int64) for name in self._input_names[reading.folder]}
        output: Floats = self._sessions[reading.folder].run(None, wanted)[0][0]
        if reading.skipped_tokens:
            output = output[~np.isin(inputs["ids"], reading.skipped_tokens)]
        return np.atleast_1d(output)

    def _inputs(self, text: Text, side: Side, prompt: str) -> dict[str, list[int]]:
        reading = self._manifest.reading(side)
        tokenizer = self._tokenizers[side]
        first, second = (text, None) if isinstance(text, str) else text
        tokens = tokenizer.encode(prompt + first, second, add_special_tokens=reading.special_tokens)
        ids = tokens.ids
        expansion = max(reading.expanded_to - len(ids), 0)
        # A prompt's tokens, but for the closing one, which some models leave out of their pooling.
        prompt_tokens = len(tokenizer.encode(prompt).ids) - 1 if prompt else 0
        return {
            "ids": ids + [reading.expansion_token] * expansion,
            "types": tokens.type_ids + [0] * expansion,
            "mask": [1] * len(ids) + [int(reading.attends_to_expansion)] * expansion,
            "prompt_tokens": [prompt_tokens],
        }


def _session(folder: Path) -> onnxruntime.InferenceSession:
    onnxruntime.disable_telemetry_events()  # a caller may have imported it before ltr
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # callers run texts side by side instead
    options.log_severity_level = 3
    # A tenth faster, and the check against the original covers it.
    options.add_session_config_entry("optimization.enable_gelu_approximation", "1")
    if is_bento():  # its graphs were checked on another processor, and an x86 without VNNI overflows on int8
        options.add_session_config_entry("session.x64quantprecision", "1")
    slower = ["SkipLayerNormFusion"]  # on a CPU it takes eight times as long as the two steps that it replaces
    providers = ["CPUExecutionProvider"]
    return onnxruntime.InferenceSession(folder / GRAPH, options, providers=providers, disabled_optimizers=slower)


def _names(inputs: Iterable[Any]) -> list[str]:
    return [each.name for each in inputs]
