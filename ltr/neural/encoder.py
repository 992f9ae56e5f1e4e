"""Texts to unit vectors."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Self, TypeVar

import numpy as np

from ltr.neural.cache import PreparedModel
from ltr.neural.identity import EncoderIdentity, QueryVector
from ltr.neural.network import UNKNOWN_TOKENS
from ltr.neural.pinning import load_identified
from ltr.runtime.arrays import Floats
from ltr.runtime.cores import CORES
from ltr.runtime.progress import track

WINDOW_OVERLAP = 0.15  # so that a sentence cut by one window's end is whole in the next
LETTERS_A_PIECE = 2.6
MAX_WINDOWS = 256  # about 40,000 words; BM25 still reads all that follows

Encoded = TypeVar("Encoded")


class Encoder:
    def __init__(self, model: PreparedModel, identity: EncoderIdentity) -> None:
        self._model = model
        self.identity = identity
        self._remembered: dict[str, Floats] = {}

    @classmethod
    def of(cls, wanted: EncoderIdentity, root: Path) -> Self:
        """An index's own encoder, whatever ltr.toml says by now."""
        return cls(load_identified(wanted, "encoder", root), wanted)

    @property
    def prepared(self) -> PreparedModel:
        return self._model

    @cached_property
    def size(self) -> int:
        return len(self.encode_passage(""))

    def encode_query(self, text: str) -> QueryVector:
        known = self._remembered.get(text)
        return QueryVector(self._encode_query(text) if known is None else known, self.identity)

    def remember_queries(self, texts: Sequence[str]) -> None:
        """Encode on every core now what training will ask for several times."""
        self._remembered = dict(zip(texts, on_every_core(self._encode_query, texts, "Embedding"), strict=True))

    def encode_passage(self, text: str) -> Floats:
        return _unit(self._model.network.run(text, "document", self.identity.document_prefix))

    def encode_passages(self, texts: Sequence[str]) -> Floats:
        return np.array(on_every_core(self.encode_passage, texts))

    def windows(self, title: str, body: str) -> list[str]:
        """Cut a document into texts that the model reads whole, each led by the title."""
        tokenizer = self._model.tokenizer
        limit = self._model.manifest.max_tokens
        offsets = tokenizer.encode(title, add_special_tokens=False).offsets
        if len(offsets) > limit // 3:  # the rest of a long title is read once, as the start of the body
            cut = offsets[limit // 3][0]
            body = f"{title[cut:]} {body}"
            title = title[:cut]
        lead = f"{title}. " if title and body else title
        room = max(limit - len(tokenizer.encode(self.identity.document_prefix + lead).ids), limit // 4)
        offsets = tokenizer.encode(body, add_special_tokens=False).offsets
        if len(offsets) <= room:
            return [lead + body]
        overlap = int(room * WINDOW_OVERLAP)
        starts = range(0, len(offsets) - overlap, room - overlap)[:MAX_WINDOWS]
        return [lead + body[offsets[start][0] : offsets[min(start + room, len(offsets)) - 1][1]] for start in starts]

    def knows_word(self, word: str) -> bool:
        """Whether the model's vocabulary has `word` in one piece, as it has most everyday words."""
        tokens = self._model.tokenizer.encode(word, add_special_tokens=False).tokens
        return len(tokens) == 1 or (len(tokens) == 2 and tokens[1].lstrip("#") in ("s", "es"))

    def is_wordlike(self, word: str) -> bool:
        """Whether the vocabulary covers `word` in a few long pieces, as it does rare words and not random letters."""
        pieces = self._model.tokenizer.encode(word, add_special_tokens=False).tokens
        readable = UNKNOWN_TOKENS.isdisjoint(pieces)
        return readable and (not word.isascii() or len(word) > LETTERS_A_PIECE * len(pieces))

    def _encode_query(self, text: str) -> Floats:
        return _unit(self._model.network.run(text, "query", self.identity.query_prefix))


def on_every_core(encode: Callable[[str], Encoded], texts: Sequence[str], progress: str = "") -> list[Encoded]:
    pool = ThreadPoolExecutor(CORES)
    try:
        encoded = pool.map(encode, texts)
        return list(track(encoded, progress, len(texts)) if progress else encoded)
    finally:
        pool.shutdown(cancel_futures=True)  # Ctrl-C must not wait for the whole catalog


def _unit(vector: Floats) -> Floats:
    vector = vector.astype(np.float32, copy=False)
    return vector / max(float(np.sqrt(vector @ vector)), 1e-12)
