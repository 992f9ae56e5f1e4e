"""Getting a segment's vectors: from the catalog, from the index before, from an interrupted build, or the encoder."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ltr.index.document_text import READ_CHARACTERS, passage_text, titles_and_bodies
from ltr.index.embedded.segments import vectors
from ltr.index.embedded.segments.codes import write_codes
from ltr.index.embedded.segments.mapped_arrays import Append, growing_array, growing_offsets, load_array
from ltr.index.manifest import Approximation
from ltr.index.own_vectors import unit_vectors
from ltr.index.signature import Signature
from ltr.neural.bulk import bulk_encoder
from ltr.neural.encoder import Encoder
from ltr.runtime.arrays import Floats, Ints
from ltr.storage.atomic import staged_file, sweep
from ltr.text.passages import passages_of

# A title is a few words among a passage's hundreds, yet says most. More helps short queries and hurts long ones.
TITLE_WEIGHT = 0.3
MAX_PASSAGES = 5000  # of one document; BM25 still reads those that follow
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
            self._add_checkpoint(path)

    def find(self, digests: Sequence[int]) -> dict[int, Floats]:
        wanted = np.unique(np.array(digests, np.uint64))
        found: dict[int, Floats] = {}
        for known, order, fetch in self._stores:
            if len(known) and len(wanted):
                indices = order[np.searchsorted(known, wanted, sorter=order).clip(max=len(known) - 1)]
                same = known[indices] == wanted
                found |= zip(wanted[same].tolist(), fetch(indices[same]), strict=True)
                wanted = wanted[~same]
        return found

    def keep(self, made: dict[int, Floats]) -> None:
        if len(made) < WORTH_KEEPING:
            return
        shape = next(iter(made.values())).shape
        records = np.array(list(made.items()), [("digest", np.uint64), ("vector", np.float16, shape)])
        path = self._folder / f"{min(made):x}.npy"
        with staged_file(path) as staging, staging.open("wb") as file:
            np.save(file, records)
        self._add_checkpoint(path)

    def _add_checkpoint(self, path: Path) -> None:
        def fetch(indices: Ints) -> Any:
            return np.load(path, "r")["vector"][indices].astype(np.float32)

        digests = np.load(path)["digest"].copy()
        self._stores.append((digests, np.argsort(digests), fetch))


@contextmanager
def writing_vectors(
    folder: Path, signature: Signature, encoder: Encoder, known: KnownVectors, outcome: Embedded, ray: str
) -> Iterator[Append]:
    size = encoder.size
    phrases: list[str] = []
    with ExitStack() as files:
        write = {
            name: files.enter_context(growing_array(folder, name, np.float16, size)) for name in ("passages", "titles")
        }
        kinds = {"passages_digests": np.uint64, "titles_digests": np.uint64, "title_of": np.int64}
        write |= {name: files.enter_context(growing_array(folder, name, kind)) for name, kind in kinds.items()}
        write["passage_offsets"] = files.enter_context(growing_offsets(folder, "passage_offsets"))
        encode = files.enter_context(bulk_encoder(encoder, ray))
        titles_written = 0

        def append(documents: pl.DataFrame) -> None:
            nonlocal titles_written
            own = signature.own_vectors
            brought = unit_vectors(documents, own) if own and own.searched else np.zeros((documents.height, 0))
            lacking = np.count_nonzero(brought, axis=1) == 0
            digests, found, made = _embed(list(_texts(encoder, documents.filter(lacking), signature)), known, encode)
            title_digests = [each[0] for each in digests]
            digests_by_document = [each[1:] for each in digests]
            outcome.documents += sum(any(digest in made for digest in each) for each in digests_by_document)

            sizes = np.ones(documents.height, np.int64)  # a vector that the catalog brought is one passage
            sizes[lacking] = [len(each) for each in digests_by_document]
            embedded = np.repeat(lacking, sizes)
            embedded_digests = [digest for each in digests_by_document for digest in each]
            passages = np.zeros((len(embedded), size), np.float16)
            passages[embedded] = np.reshape([found[digest] for digest in embedded_digests], (-1, size))
            passages[~embedded] = brought[~lacking].reshape(-1, size)
            passage_digests = np.zeros(len(embedded), np.uint64)
            passage_digests[embedded] = embedded_digests

            write["passages"](passages)
            write["passages_digests"](passage_digests)
            write["passage_offsets"](sizes)
            write["titles"]([found[digest] for digest in title_digests])
            write["titles_digests"](title_digests)
            write["title_of"](np.where(lacking, titles_written + lacking.cumsum() - 1, -1))
            titles_written += len(title_digests)
            phrases.extend(_query_like(documents.gather_every(100), signature))

        yield append
    outcome.approximation = _write_indexes(folder, encoder, phrases)


def _write_indexes(folder: Path, encoder: Encoder, phrases: list[str]) -> Approximation | None:
    """Turn the arrays of vectors into faiss's files. A large segment's recall is checked on some of `phrases`."""
    approximation = None
    passages = load_array(folder, "passages")
    if len(passages) > vectors.EXACT_UP_TO:
        drawn = np.random.default_rng(0).choice(np.array(phrases, object), CHECKING_QUERIES)
        queries = np.array([encoder.encode_query(text).values for text in drawn])
        approximation = write_codes(folder / "codes.faiss", passages, queries)
    for name in ("passages", "titles"):
        vectors.write_exact(folder / f"{name}.faiss", load_array(folder, name))
        (folder / f"{name}.npy").unlink()
    return approximation


def _texts(encoder: Encoder, documents: pl.DataFrame, signature: Signature) -> Iterator[list[_Text]]:
    """For each document: its title, its opening, and then its passages, or else windows over the rest of it."""
    for row, (title, body) in enumerate(titles_and_bodies(documents, signature)):
        if signature.passages:
            text = documents[signature.passages][row] or ""
            first = encoder.windows(title, body[:READ_CHARACTERS])[0]
            rest = [passage_text(title, text, passage) for passage in passages_of(text)[:MAX_PASSAGES]]
        else:
            first, *rest = encoder.windows(title, body)
        yield [(title or first, ""), (first, title), *((each, "") for each in rest)]


def _embed(
    texts: list[list[_Text]], known: KnownVectors, encode: Callable[[Sequence[str]], Floats]
) -> tuple[list[list[int]], dict[int, Floats], dict[int, Floats]]:
    """Each document's digests, the vectors of them all, and those of these that are new."""
    digests = [[text_digest(*text) for text in each] for each in texts]
    by_digest = dict(zip(chain.from_iterable(digests), chain.from_iterable(texts), strict=True))
    found = known.find(list(by_digest))
    missing = {digest: text for digest, text in by_digest.items() if digest not in found}
    distinct = list(dict.fromkeys(text for text, _ in missing.values()))  # a document may be only its title
    encoded = dict(zip(distinct, encode(distinct), strict=True))
    for digest, (text, title) in missing.items():
        vector = encoded[text]
        if title:
            vector = (1 - TITLE_WEIGHT) * vector + TITLE_WEIGHT * found[text_digest(title, "")]
        # Rounded now, so that a vector is the same whether its title was embedded today or stored.
        found[digest] = (vector / max(float(np.linalg.norm(vector)), 1e-12)).astype(np.float16).astype(np.float32)
    made = {digest: found[digest] for digest in missing}
    known.keep(made)
    return digests, found, made


def _query_like(documents: pl.DataFrame, signature: Signature) -> Iterator[str]:
    """A few words each. Documents' own vectors would be far easier to find neighbours for than queries are."""
    for number, (title, body) in enumerate(titles_and_bodies(documents, signature)):
        if title and number % 2:
            text = title
        else:
            start = len(body) * (number % 7) // 8
            text = body[start:].partition(" ")[2] or body or title
        words = text.split()[: 1 + number % 3]
        max_length = 40 if text.isascii() else 12
        yield " ".join(words)[:max_length]


def text_digest(*parts: str) -> int:
    return int.from_bytes(hashlib.blake2b("\0".join(parts).encode(), digest_size=8).digest())
