"""A long document is as good as its best passage. This leg recalls nothing, and scores what the others found."""

from dataclasses import dataclass

import numpy as np

from ltr.ranking.candidates import Candidates
from ltr.ranking.legs.leg import PASSAGE, ScopedQuery
from ltr.runtime.arrays import Floats

PASSAGE_WEIGHT = 4  # beside 1 for the whole document's BM25 and cosine together


@dataclass(frozen=True)
class PassageLeg:
    column: str
    weight: float = PASSAGE_WEIGHT
    name: str = PASSAGE

    def search(self, asked: ScopedQuery) -> None:
        return None

    def score(self, candidates: Candidates) -> Floats:
        if not candidates.query.text:
            return np.zeros(len(candidates))
        passages = candidates.passages(self.column)
        return passages.best_of_each(passages.blend)
