"""A segment's learnt term weights, by term, so that a query reads only its own terms' documents."""

from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from ltr.index.embedded.segments.encodings import Encodings
from ltr.index.embedded.segments.mapped_arrays import load_array
from ltr.neural.document_encoders import SPARSE_RECORD
from ltr.runtime.arrays import Floats, Ints
from ltr.runtime.kernels import kernel


class SparsePostings:
    def __init__(self, folder: Path) -> None:
        self._starts = load_array(folder, "sparse_postings_starts")
        self._rows = load_array(folder, "sparse_postings_rows")
        self._weights = load_array(folder, "sparse_postings_weights")

    def add_products(self, query: Floats, scores: Floats) -> None:
        """`scores` has one for each row."""
        _add_products(self._starts, self._rows, self._weights, query, scores)


def write_sparse_postings(folder: Path) -> None:
    documents = Encodings(folder, "sparse")
    records = documents.records.view(SPARSE_RECORD).ravel()
    shape = len(documents.digests), records["term"].max(initial=0) + 1
    by_term = csr_array((records["weight"], records["term"], documents.offsets), shape).tocsc()
    np.save(folder / "sparse_postings_starts.npy", by_term.indptr.astype(np.int64))
    np.save(folder / "sparse_postings_rows.npy", by_term.indices.astype(np.int32))
    np.save(folder / "sparse_postings_weights.npy", by_term.data)


@kernel
def _add_products(starts: Ints, rows: Ints, weights: Floats, query: Floats, scores: Floats) -> None:
    for term in np.flatnonzero(query[: len(starts) - 1]):
        for i in range(starts[term], starts[term + 1]):
            scores[rows[i]] += query[term] * weights[i]
