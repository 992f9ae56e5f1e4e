"""One segment: writing it from a stream of documents, and opening it."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import polars as pl

from ltr.catalog.documents import ID
from ltr.index.embedded.segments.doc_store import StoredDocuments, writing_documents
from ltr.index.embedded.segments.embedding import Embedded, KnownVectors, writing_vectors
from ltr.index.embedded.segments.encodings import Encodings, KnownEncodings, writing_encodings
from ltr.index.embedded.segments.keywords import Keywords, writing_keywords
from ltr.index.embedded.segments.postings import Postings, write_postings
from ltr.index.embedded.segments.sparse_postings import SparsePostings, write_sparse_postings
from ltr.index.embedded.segments.tokens import writing_tokens
from ltr.index.embedded.segments.vectors import Vectors
from ltr.index.lexicon import read_names
from ltr.index.manifest import SegmentManifest
from ltr.index.own_vectors import require_size
from ltr.index.signature import Signature
from ltr.neural.document_encoders import DocumentEncoder
from ltr.neural.encoder import Encoder
from ltr.neural.identity import Stage

_ANALYSED_AT_ONCE = 10_000  # documents


class Segment:
    def __init__(self, folder: Path, manifest: SegmentManifest, signature: Signature, first_term: int) -> None:
        self.manifest = manifest
        self.documents = StoredDocuments(folder)
        self.row_of = dict(zip(self.documents.ids, range(manifest.rows), strict=True))
        self.names = read_names(folder, first_term)
        self.postings = Postings(folder, signature)
        self.keywords = {column: Keywords(folder, number) for number, column in enumerate(signature.keywords)}
        self.vectors = Vectors(folder, manifest.approximation) if signature.encoder else None
        self.encodings = {stage: Encodings(folder, stage) for stage in signature.stages}
        self.sparse_postings = SparsePostings(folder) if "sparse" in signature.stages else None


def write_segment(
    folder: Path,
    chunks: Iterable[pl.DataFrame],
    schema: pl.Schema,
    signature: Signature,
    earlier: Sequence[Segment],
    embedding: tuple[Encoder, KnownVectors] | None,
    encoding: Mapping[Stage, tuple[DocumentEncoder, KnownEncodings]],
    ray: str = "",
) -> tuple[Segment, int]:
    """Return it, and how many of its documents were embedded."""
    folder.mkdir()
    rows = 0
    embedded = Embedded()
    terms = [segment.names.terms for segment in earlier]
    with ExitStack() as stack:
        writers = [
            writing_documents(folder, schema),
            writing_tokens(folder, signature, terms),
            writing_keywords(folder, signature.keywords),
        ]
        if embedding:
            encoder, known = embedding
            writers.append(writing_vectors(folder, signature, encoder, known, embedded, ray))
        writers += [writing_encodings(folder, stage, signature, *encoding[stage]) for stage in signature.stages]
        appenders = [stack.enter_context(writer) for writer in writers]
        for chunk in chunks:
            rows += chunk.height
            if signature.own_vectors:
                require_size(chunk, signature.own_vectors)
            for append in appenders:
                append(chunk)
    write_postings(folder, signature)
    if "sparse" in signature.stages:
        write_sparse_postings(folder)
    manifest = SegmentManifest(name=folder.name, rows=rows, approximation=embedded.approximation)
    return Segment(folder, manifest, signature, sum(map(len, terms))), embedded.documents


def reanalyse_segment(
    folder: Path, source: Path, old: Segment, signature: Signature, earlier: Sequence[Segment]
) -> Segment:
    folder.mkdir()
    terms = [segment.names.terms for segment in earlier]
    columns = list(dict.fromkeys([ID, *signature.fields, *signature.keywords]))
    with writing_tokens(folder, signature, terms) as add_tokens, writing_keywords(folder, signature.keywords) as add:
        for start in range(0, old.manifest.rows, _ANALYSED_AT_ONCE):
            rows = np.arange(start, min(start + _ANALYSED_AT_ONCE, old.manifest.rows))
            documents = old.documents.frame(rows, columns)
            add_tokens(documents)
            add(documents)
    write_postings(folder, signature)
    for path in source.iterdir():
        if not (folder / path.name).exists():
            (folder / path.name).hardlink_to(path)
    return Segment(folder, old.manifest, signature, sum(map(len, terms)))
