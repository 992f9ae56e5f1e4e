"""ColBERT's MaxSim. It recalls nothing, and scores what the other legs found."""

from dataclasses import dataclass

import numpy as np

from ltr.neural.document_encoders import DocumentEncoder, max_sim
from ltr.ranking.candidates import Candidates
from ltr.ranking.legs.leg import LATE_INTERACTION, ScopedQuery
from ltr.runtime.arrays import Floats

SCORED_AT_ONCE = 16  # documents, whose decoded vectors then stay in the processor's cache


@dataclass(frozen=True)
class LateInteractionLeg:
    encoder: DocumentEncoder
    weight: float = 0
    name: str = LATE_INTERACTION

    def search(self, asked: ScopedQuery) -> None:
        return None

    def score(self, candidates: Candidates) -> Floats:
        scores = np.zeros(len(candidates))
        if not (candidates.query.text and len(candidates)):
            return scores
        with candidates.trace.timing("late_interaction"):
            query = self.encoder.encode_query(candidates.query.text)
            records, sizes = candidates.index.encodings(candidates.ids, "late_interaction")
            offsets = np.concatenate([[0], sizes.cumsum()])
            for start in range(0, len(sizes), SCORED_AT_ONCE):
                end = min(start + SCORED_AT_ONCE, len(sizes))
                scores[start:end] = max_sim(query, records[offsets[start] : offsets[end]], sizes[start:end])
        return scores
