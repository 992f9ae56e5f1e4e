"""The neural models that `ltr finetune` made. They are part of a stored model, and so are released with it."""

import hashlib
import os
import shutil
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Self

from cachetools import LRUCache, cached

from ltr.index.signature import Signature
from ltr.neural.cache import PreparedModel, load_prepared
from ltr.neural.encoder import Encoder
from ltr.neural.network import NetworkManifest
from ltr.ranking.legs.leg import Leg
from ltr.ranking.legs.tuned_vector_leg import TunedVectorLeg
from ltr.ranking.reranker import Reranker
from ltr.runtime.arrays import Floats
from ltr.settings import ModelSettings, RecallSettings
from ltr.text.query import query_key

QUERY_ENCODER = "query-encoder"
# For training, which must see what an encoder makes of queries that it has not learnt. Each learnt the other half.
BLIND_TO_HALF = ("query-encoder-blind-to-0", "query-encoder-blind-to-1")
CROSS_ENCODER = "cross-encoder"
LEARNT_BY_BOTH_SIDES = 0  # the half of the queries that an encoder for both sides is tuned on; the trees get the other
KEPT_VECTORS = 256


def half_of(text: str) -> int:
    """Of a query as the encoder reads it. Stored encoders depend on this, so it never changes."""
    return hashlib.blake2b(query_key(text).encode(), digest_size=1).digest()[0] % 2


@dataclass(frozen=True)
class Tuned:
    folders: Mapping[str, Path] = field(default_factory=dict)  # of prepared models, by their folder in a stored model
    stock_cross_encoder: str | None = None  # as ltr.toml named the one that was tuned
    for_trees: bool = True  # whether the query encoder recalls and scores for them too
    is_blind: bool = False  # each query then meets the encoder that did not learn it

    @property
    def blind(self) -> Self:
        """For training and the gate. A tuned cross-encoder has no blind twin, so the stock one stands in."""
        return replace(self, is_blind=True, stock_cross_encoder=None)

    def with_folders(self, folders: Mapping[str, Path]) -> Self:
        return replace(self, folders={**self.folders, **folders})

    def still_serving(self, models: ModelSettings, *, same_vectors: bool) -> "Tuned":
        """An encoder belongs to one set of document vectors, and a cross-encoder to the name it was tuned from."""
        encoders = {name: each for name, each in self.folders.items() if name != CROSS_ENCODER and same_vectors}
        if self.stock_cross_encoder != models.cross_encoder:
            return replace(self, folders=encoders, stock_cross_encoder=None)
        return replace(self, folders=encoders | {CROSS_ENCODER: self.folders[CROSS_ENCODER]})

    def legs(self, signature: Signature, recall: RecallSettings) -> list[Leg]:
        if QUERY_ENCODER not in self.folders or signature.encoder is None:
            return []
        names = BLIND_TO_HALF if self.is_blind else (QUERY_ENCODER, QUERY_ENCODER)
        encoders = [Encoder(_loaded(self.folders[name]), signature.encoder) for name in names]

        @lru_cache(KEPT_VECTORS)
        def encode(text: str) -> Floats:
            return encoders[half_of(text)].encode_query(text).values

        return [TunedVectorLeg(encode, recall.vector_depth, recall.vector_weight)]

    def reranker(self, stock: Reranker, models: ModelSettings) -> Reranker:
        """Its own, for as long as ltr.toml names the cross-encoder that it was tuned from."""
        return stock.tuned(self.folders[CROSS_ENCODER]) if self.stock_cross_encoder == models.cross_encoder else stock

    def write(self, folder: Path) -> None:
        for name, source in self.folders.items():
            shutil.copytree(source, folder / name, copy_function=_link_or_copy)


def _weights_in(folder: Path) -> str:
    return NetworkManifest.read(folder).weights


@cached(LRUCache(1 + len(BLIND_TO_HALF)), key=_weights_in, lock=threading.Lock())
def _loaded(folder: Path) -> PreparedModel:
    """Each night's model has the same ones."""
    return load_prepared(folder, "encoder")


def _link_or_copy(source: str, target: str) -> None:
    with suppress(OSError):
        return os.link(source, target)
    shutil.copyfile(source, target)
