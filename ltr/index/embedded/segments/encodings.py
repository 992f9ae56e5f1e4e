"""What an optional encoder made of a segment's documents: for each, any number of records of one width."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import polars as pl

from ltr.index.document_text import titles_and_bodies, whole_text
from ltr.index.embedded.segments.embedding import WORTH_KEEPING, text_digest
from ltr.index.embedded.segments.mapped_arrays import Append, growing_array, growing_offsets, load_array
from ltr.index.signature import Signature
from ltr.neural.document_encoders import DocumentEncoder
from ltr.neural.identity import Stage
from ltr.runtime.arrays import Ints
from ltr.storage.atomic import staged_folder, sweep, versions_in

MAX_CHARACTERS = 10_000  # more than any of these models reads


def encoding_files(stage: Stage) -> list[str]:
    return [f"{stage}{part}.npy" for part in ("", "_offsets", "_digests")]


class Encodings:
    def __init__(self, folder: Path, stage: Stage) -> None:
        self.records = load_array(folder, stage)
        self.offsets = load_array(folder, f"{stage}_offsets")
        self.digests = load_array(folder, f"{stage}_digests")  # of each document's text

    def of(self, row: int) -> Ints:
        records: Ints = self.records[self.offsets[row] : self.offsets[row + 1]]
        return records


def gathered(stores: Sequence[Encodings], starts: Sequence[int] | Ints, rows: Ints) -> tuple[Ints, Ints]:
    """As `Index.encodings`, for rows that are numbered on from one store to the next. A row of -1 has no records."""
    owners = np.searchsorted(starts, rows, "right") - 1
    known = rows >= 0
    parts = [stores[owner].of(row - starts[owner]) for owner, row in zip(owners[known], rows[known], strict=True)]
    sizes = np.zeros(len(rows), np.int64)
    sizes[known] = list(map(len, parts))
    return np.concatenate(parts) if parts else np.zeros((0, 0), np.uint8), sizes


class KnownEncodings:
    """By the digest of their text. Those made for a build are saved as it goes, so that it can be resumed."""

    def __init__(self, stores: Sequence[Encodings], stage: Stage, checkpoints: Path) -> None:
        self._stage = stage
        self._folder = checkpoints
        sweep(checkpoints)
        saved = [Encodings(folder, stage) for folder in versions_in(checkpoints)]
        self._stores = [(store, np.argsort(store.digests)) for store in (*stores, *saved) if len(store.digests)]

    def find(self, digests: Sequence[int]) -> dict[int, Ints]:
        wanted = np.array(digests, np.uint64)
        found: dict[int, Ints] = {}
        for store, order in self._stores:
            rows = order[np.searchsorted(store.digests, wanted, sorter=order).clip(max=len(order) - 1)]
            found |= {int(store.digests[row]): store.of(row) for row in rows[store.digests[rows] == wanted]}
        return found

    def keep(self, made: Mapping[int, Ints], record_bytes: int) -> None:
        target = self._folder / f"{min(made, default=0):x}"
        if len(made) >= WORTH_KEEPING and not target.exists():
            with staged_folder(target) as folder, _writing(folder, self._stage, record_bytes) as append:
                append(list(made.items()))


@contextmanager
def writing_encodings(
    folder: Path, stage: Stage, signature: Signature, encoder: DocumentEncoder, known: KnownEncodings
) -> Iterator[Append]:
    with _writing(folder, stage, encoder.record_bytes) as write:

        def append(documents: pl.DataFrame) -> None:
            texts = [whole_text(*each)[:MAX_CHARACTERS] for each in titles_and_bodies(documents, signature)]
            digests = list(map(text_digest, texts))
            found = known.find(digests)
            missing = {digest: text for digest, text in zip(digests, texts, strict=True) if digest not in found}
            made = dict(zip(missing, encoder.encode_documents(list(missing.values())), strict=True))
            known.keep(made, encoder.record_bytes)
            found |= made
            write([(digest, found[digest]) for digest in digests])

        yield append


@contextmanager
def _writing(folder: Path, stage: Stage, record_bytes: int) -> Iterator[Append]:
    with ExitStack() as files:
        write_records = files.enter_context(growing_array(folder, stage, np.uint8, record_bytes))
        write_sizes = files.enter_context(growing_offsets(folder, f"{stage}_offsets"))
        write_digests = files.enter_context(growing_array(folder, f"{stage}_digests", np.uint64))

        def append(documents: Sequence[tuple[int, Ints]]) -> None:
            for _, records in documents:
                write_records(records)
            write_sizes([len(records) for _, records in documents])
            write_digests([digest for digest, _ in documents])

        yield append
