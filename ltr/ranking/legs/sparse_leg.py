"""Learnt sparse recall (SPLADE; Formal, Piwowarski and Clinchant, 2021): terms and weights that a model chooses."""

from dataclasses import dataclass

import numpy as np

from ltr.index.interface import SparseSearch
from ltr.neural.document_encoders import DocumentEncoder, sparse_products
from ltr.ranking.candidates import Candidates
from ltr.ranking.legs.leg import SPARSE, ScopedQuery
from ltr.runtime.arrays import Floats

DEPTH = 50


@dataclass(frozen=True)
class SparseLeg:
    encoder: DocumentEncoder
    weight: float = 0.5  # as much as BM25 or vectors have by default
    name: str = SPARSE

    def search(self, asked: ScopedQuery) -> SparseSearch:
        return SparseSearch(self.encoder.encode_query(asked.query.text), DEPTH)

    def score(self, candidates: Candidates) -> Floats:
        if not (candidates.query.text and len(candidates)):
            return np.zeros(len(candidates))
        query = self.encoder.encode_query(candidates.query.text)
        return sparse_products(query, *candidates.index.encodings(candidates.ids, "sparse"))
