"""Passage vectors, searched exactly with faiss. A document is as near as its nearest passage."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import faiss
import numpy as np
import polars as pl

from ltr.arrays import Flags, Floats, Ints, spans
from ltr.errors import LtrError
from ltr.index.interface import Signature, Similarities
from ltr.index.lexical import load_array
from ltr.index.own_vectors import unit_vectors
from ltr.index.passages import titles_and_bodies
from ltr.neural.encoder import Encoder, QueryVector

# A title is a few words among a passage's hundreds, yet says most. More helps short queries and hurts long ones.
TITLE_WEIGHT = 0.3

_Text = tuple[str, str]  # what is embedded, and the title (if any) that its vector is drawn towards


def write_vectors(
    folder: Path, documents: pl.DataFrame, signature: Signature, root: Path, earlier: "VectorIndex | None", rows: Ints
) -> int:
    """Embed the texts that `earlier` lacks, and return how many documents had one. `rows` is as for the postings."""
    vectors = dict(earlier.by_digest()) if earlier else {}
    digests = [earlier.digests_of(row) if earlier and row >= 0 else [] for row in rows.tolist()]  # the title's first
    missing: dict[int, _Text] = {}
    changed = np.flatnonzero(rows < 0)
    if (own := signature.own_vectors) and own.searched:
        brought = unit_vectors(documents[changed], own)
        filled = brought.any(axis=1)
        for row, vector in zip(changed[filled], brought[filled], strict=True):
            digests[row] = [digest := _digest((vector.tobytes().hex(), ""))] * 2
            vectors[digest] = vector
        changed = changed[~filled]
    if signature.encoder and len(changed):
        encoder = Encoder.of(signature.encoder, root)
        for row, (title, body) in zip(changed, titles_and_bodies(documents[changed], signature), strict=True):
            first, *rest = encoder.passages(title, body)
            texts = [(title or first, ""), (first, title), *((passage, "") for passage in rest)]
            digests[row] = list(map(_digest, texts))
            missing |= {digest: text for digest, text in zip(digests[row], texts, strict=True) if digest not in vectors}
        encoded = encoder.encode_passages([text for text, _ in missing.values()])
        for (digest, (_, title)), vector in zip(missing.items(), encoded, strict=True):
            vectors[digest] = _towards(vector, vectors[_digest((title, ""))]) if title else vector

    groups = {"titles": [each[0] for each in digests], "passages": [digest for each in digests for digest in each[1:]]}
    for name, group in groups.items():
        np.save(folder / f"{name}.npy", np.array([vectors[each] for each in group] or np.zeros((0, 1)), np.float32))
        np.save(folder / f"{name}_digests.npy", np.array(group, np.uint64))
    np.save(folder / "passage_offsets.npy", np.cumsum([0, *(len(each) - 1 for each in digests)]))
    return sum(any(digest in missing for digest in each[1:]) for each in digests)


def _towards(passage: Floats, title: Floats) -> Floats:
    mixed = (1 - TITLE_WEIGHT) * passage + TITLE_WEIGHT * title
    return mixed / max(float(np.linalg.norm(mixed)), 1e-12)


def _digest(text: _Text) -> int:
    return int.from_bytes(hashlib.blake2b("\0".join(text).encode(), digest_size=8).digest())


class VectorIndex:
    def __init__(self, folder: Path, signature: Signature) -> None:
        self._encoder = signature.encoder
        self._passages, self._titles = load_array(folder, "passages"), load_array(folder, "titles")
        self._digests = load_array(folder, "passages_digests"), load_array(folder, "titles_digests")
        self._offsets = load_array(folder, "passage_offsets")
        self._owners = np.repeat(np.arange(len(self._titles)), np.diff(self._offsets))

    def by_digest(self) -> Iterator[tuple[int, Floats]]:
        for digests, vectors in zip(self._digests, (self._passages, self._titles), strict=True):
            yield from zip(digests.tolist(), vectors, strict=True)

    def digests_of(self, row: int) -> list[int]:
        passages, titles = self._digests
        return [int(titles[row]), *passages[self._offsets[row] : self._offsets[row + 1]].tolist()]

    def search(self, vector: QueryVector, depth: int, allowed: Flags | None) -> Ints:
        query = self._checked(vector)[None]
        passages, owners = self._passages, self._owners
        if allowed is not None:
            passages, owners = passages[allowed[owners]], owners[allowed[owners]]
        rows, wanted = owners[:0], depth
        # Several of the nearest passages may be one document's.
        while len(rows) < depth and len(passages):
            wanted = min(wanted * 4, len(passages))
            nearest = faiss.knn(query, passages, wanted, faiss.METRIC_INNER_PRODUCT)[1][0]
            rows = np.array(list(dict.fromkeys(owners[nearest].tolist())))
            if wanted == len(passages):
                break
        return rows[:depth]

    def similarities(self, rows: Ints, vector: QueryVector) -> Similarities:
        query = self._checked(vector)
        if not len(rows):
            return Similarities(*np.zeros((2, 0)), *np.zeros((2, 0, len(query))))
        places, owners = spans(self._offsets, rows)
        best = np.full(len(rows), -1.0, np.float32)
        np.maximum.at(best, owners, np.vecdot(self._passages[places], query))
        titles = self._titles[rows]
        return Similarities(best, np.vecdot(titles, query), self.first_passages(rows), titles)

    def first_passages(self, rows: Ints) -> Floats:
        return self._passages.take(self._offsets[rows], axis=0)

    def _checked(self, vector: QueryVector) -> Floats:
        if vector.encoder != self._encoder:
            raise LtrError(
                f"The index was built with the encoder ({self._encoder}), and cannot be searched with "
                f"({vector.encoder}). Run `ltr index`."
            )
        return vector.values
