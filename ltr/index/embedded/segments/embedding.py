"""Getting a segment's vectors: from the catalog, from the index before, from an interrupted build, or the encoder."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ltr.index.embedded.segments import vectors
from ltr.index.embedded.segments.mapped_arrays import Append, growing_array, growing_offsets, load_array
from ltr.index.manifest import Approximation
from ltr.index.own_vectors import unit_vectors
from ltr.index.passages import titles_and_bodies
from ltr.index.signature import Signature
from ltr.neural.bulk import bulk_encoder
from ltr.neural.encoder import Encoder
from ltr.runtime.arrays import Floats, Ints
from ltr.storage.atomic import staged_file, sweep

# A title is a few words among a passage's hundreds, yet says most. More helps short queries and hurts long ones.
TITLE_WEIGHT = 0.3
CHECKING_QUERIES = 200
WORTH_KEEPING = 100  # vectors; or each of the service's edits would leave a checkpoint

_Text = tuple[str, str]  # what is embedded, and the title (if any) that its vector is drawn towards


@dataclass
class Embedded:
    documents: int = 0  # those that had a text embedded
    approximation: Approximation | None = None


class KnownVectors:
    """By the digest of their text. Those made for a build are saved as it goes, so that it can be resumed."""

    def __init__(self, stores: Sequence[tuple[Ints, Any]], checkpoints: Path) -> None:
        self._folder = checkpoints
        self._stores = [(digests, np.argsort(digests), index.reconstruct_batch) for digests, index in stores]
        sweep(checkpoints)
        for path in sorted(checkpoints.glob("*.npy")):
            self._take(path)

    def find(self, digests: Sequence[int]) -> dict[int, Floats]:
        wanted, found = np.unique(np.array(digests, np.uint64)), dict[int, Floats]()
        for known, order, fetch in self._stores:
            if len(known) and len(wanted):
                indices = order[np.searchsorted(known, wanted, sorter=order).clip(max=len(known) - 1)]
                same = known[indices] == wanted
                found |= zip(wanted[same].tolist(), fetch(indices[same]), strict=True)
                wanted = wanted[~same]
        return found

    def keep(self, made: dict[int, Floats]) -> None:
        if len(made) >= WORTH_KEEPING:
            records = np.array(
                [*made.items()], [("digest", np.uint64), ("vector", np.float16, next(iter(made.values())).shape)]
            )
            with staged_file(path := self._folder / f"{min(made):x}.npy") as staging, staging.open("wb") as file:
                np.save(file, records)
            self._take(path)

    def _take(self, path: Path) -> None:
        digests = np.load(path)["digest"].copy()
        self._stores.append(
            (digests, np.argsort(digests), lambda indices: np.load(path, "r")["vector"][indices].astype(np.float32))
        )


@contextmanager
def writing_vectors(
    folder: Path, signature: Signature, encoder: Encoder, known: KnownVectors, outcome: Embedded
) -> Iterator[Append]:
    size, phrases = encoder.size, list[str]()
    with ExitStack() as files:
        write = {
            name: files.enter_context(growing_array(folder, name, np.float16, size)) for name in ("passages", "titles")
        }
        kinds = {"passages_digests": np.uint64, "titles_digests": np.uint64, "title_of": np.int64}
        write |= {name: files.enter_context(growing_array(folder, name, kind)) for name, kind in kinds.items()}
        write["passage_offsets"] = files.enter_context(growing_offsets(folder, "passage_offsets"))
        encode, titles_written = files.enter_context(bulk_encoder(encoder)), 0

        def append(documents: pl.DataFrame) -> None:
            nonlocal titles_written
            own = signature.own_vectors
            brought = unit_vectors(documents, own) if own and own.searched else np.zeros((documents.height, 0))
            lacking = np.count_nonzero(brought, axis=1) == 0
            texts = [_texts(encoder, *each) for each in titles_and_bodies(documents.filter(lacking), signature)]
            digests, found, made = _embed(texts, known, encode)
            outcome.documents += sum(any(digest in made for digest in each[1:]) for each in digests)

            sizes = np.ones(documents.height, np.int64)
            sizes[lacking] = [len(each) - 1 for each in digests]
            embedded, later = np.repeat(lacking, sizes), [digest for each in digests for digest in each[1:]]
            passages, passage_digests = np.zeros((len(embedded), size), np.float16), np.zeros(len(embedded), np.uint64)
            passages[embedded], passage_digests[embedded] = (
                np.reshape([found[each] for each in later], (-1, size)),
                later,
            )
            passages[~embedded] = brought[~lacking].reshape(-1, size)
            write["passages"](passages)
            write["passages_digests"](passage_digests)
            write["passage_offsets"](sizes)
            write["titles"]([found[each[0]] for each in digests])
            write["titles_digests"]([each[0] for each in digests])
            write["title_of"](np.where(lacking, titles_written + lacking.cumsum() - 1, -1))
            titles_written += len(digests)
            phrases.extend(_query_like(documents.gather_every(100), signature))

        yield append
    if len(passages := load_array(folder, "passages")) > vectors.EXACT_UP_TO:
        drawn = np.random.default_rng(0).choice(np.array(phrases, object), CHECKING_QUERIES)
        queries = np.array([encoder.encode_query(text).values for text in drawn])
        outcome.approximation = vectors.write_codes(folder / "codes.faiss", passages, queries)
    for name in ("passages", "titles"):
        vectors.write_exact(folder / f"{name}.faiss", load_array(folder, name))
        (folder / f"{name}.npy").unlink()


def _texts(encoder: Encoder, title: str, body: str) -> list[_Text]:
    """The title's, then each passage's."""
    first, *rest = encoder.passages(title, body)
    return [(title or first, ""), (first, title), *((passage, "") for passage in rest)]


def _embed(
    texts: list[list[_Text]], known: KnownVectors, encode: Callable[[Sequence[str]], Floats]
) -> tuple[list[list[int]], dict[int, Floats], dict[int, Floats]]:
    """Each document's digests, the vectors of them all, and those of these that are new."""
    digests = [list(map(_digest, each)) for each in texts]
    by_digest = {digest: text for pair in zip(digests, texts, strict=True) for digest, text in zip(*pair, strict=True)}
    found = known.find(list(by_digest))
    missing = {digest: text for digest, text in by_digest.items() if digest not in found}
    for (digest, (_, title)), vector in zip(
        missing.items(), encode([text for text, _ in missing.values()]), strict=True
    ):
        if title:
            vector = (1 - TITLE_WEIGHT) * vector + TITLE_WEIGHT * found[_digest((title, ""))]
        # Rounded now, so that a vector is the same whether its title was embedded today or stored.
        found[digest] = (vector / max(float(np.linalg.norm(vector)), 1e-12)).astype(np.float16).astype(np.float32)
    known.keep(made := {digest: found[digest] for digest in missing})
    return digests, found, made


def _query_like(documents: pl.DataFrame, signature: Signature) -> Iterator[str]:
    """A few words each. Documents' own vectors would be far easier to find neighbours for than queries are."""
    for number, (title, body) in enumerate(titles_and_bodies(documents, signature)):
        text = (
            title if title and number % 2 else body[len(body) * (number % 7) // 8 :].partition(" ")[2] or body or title
        )
        yield " ".join(text.split()[: 1 + number % 3])[: 40 if text.isascii() else 12]


def _digest(text: _Text) -> int:
    return int.from_bytes(hashlib.blake2b("\0".join(text).encode(), digest_size=8).digest())
