"""The recall legs that find what visitors chose, or judges approved, for a query and for queries like it."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import repeat

import numpy as np

from ltr.features.history import NEIGHBOURS, History, PairRecord
from ltr.ranking.candidates import Candidates
from ltr.ranking.legs.leg import IdList, Leg, ScopedQuery
from ltr.runtime.arrays import Floats, Ints, best_first, sums_by
from ltr.text.query import query_key

CLICKS = "clicks"
JUDGMENTS = "judgments"
DEPTH = 20
LEAST_VISITORS = 3  # so that nobody can put a document into the results alone
# Likeness runs from 0 to 1. It is the cosine of two spellings, or that of two meanings stretched from this floor.
UNRELATED_COSINE = 0.5
LEAST_LIKENESS = 0.2  # random letters reach this for about one query in fifty
SHARPNESS = 6  # a query that is 0.89 alike counts half as much as the query itself
TRAFFIC_POWER = 0.5  # a query with four times the votes counts twice as much
PRIOR_WEIGHT = 1  # keeps a share low while the evidence is thin
_ROUNDING = 1e-3


@dataclass(frozen=True)
class _Chosen:
    shares: dict[str, float]  # of the weighted votes, by document
    recalled: list[str]


class ChoiceLeg:
    """A document's score is its share of the votes of this query and its neighbours."""

    weight = 0.0  # only the trees know what a vote is worth

    def __init__(self, name: str, record: PairRecord, *, least_visitors: int, counts_own_query: bool) -> None:
        self.name = name
        self._record = record
        self._least_visitors = least_visitors
        self._counts_own_query = counts_own_query
        self._chosen = lru_cache(64)(self._count_votes)  # a request recalls, and then scores

    def search(self, asked: ScopedQuery) -> IdList:
        vector = asked.vector.values.tobytes() if asked.vector else None
        return IdList(self._chosen(query_key(asked.typed), vector).recalled)

    def score(self, candidates: Candidates) -> Floats:
        vector = candidates.vector.values.tobytes() if candidates.vector else None
        shares = self._chosen(query_key(candidates.typed), vector).shares
        return np.fromiter(map(shares.get, candidates.ids, repeat(0.0)), np.float64, len(candidates))

    def _count_votes(self, key: str, vector: bytes | None) -> _Chosen:
        queries, likeness = self._alike(key, None if vector is None else np.frombuffer(vector, np.float32))
        votes = self._record.votes_of(queries)
        totals = sums_by(votes.query, votes.votes, len(queries))
        weights = likeness**SHARPNESS * totals**TRAFFIC_POWER
        documents, column = np.unique_inverse(votes.document)
        weighted = weights[votes.query] * votes.votes / totals[votes.query]
        shares = sums_by(column, weighted) / (weights.sum() + PRIOR_WEIGHT)
        # No visitor adds more than 1 to a document, over all queries.
        visitors = sums_by(column, votes.visitors)
        is_supported = visitors > self._least_visitors - 1 + _ROUNDING
        ids = self._record.ids_of(documents[is_supported])
        shares = shares[is_supported]
        best = best_first(shares)[:DEPTH].tolist()
        return _Chosen(dict(zip(ids, shares.tolist(), strict=True)), [ids[i] for i in best])

    def _alike(self, key: str, vector: Floats | None) -> tuple[Ints, Floats]:
        record = self._record
        assert record.spellings
        own = record.number_of(key)
        by_meaning, cosines = record.nearest(vector, own)
        by_spelling, spelt_alike = record.spellings.nearest(key, NEIGHBOURS)
        queries = np.concatenate([by_meaning, by_spelling])
        likeness = np.concatenate([(cosines - UNRELATED_COSINE) / (1 - UNRELATED_COSINE), spelt_alike]).clip(max=1)
        kept = (likeness >= LEAST_LIKENESS) & (queries != own)
        queries, likeness = queries[kept], likeness[kept]
        if self._counts_own_query and own >= 0:
            queries = np.append(queries, own)
            likeness = np.append(likeness, 1.0)
        order = best_first(likeness)
        distinct, first = np.unique(queries[order], return_index=True)
        return distinct, likeness[order][first]


def legs_of(history: History) -> list[Leg]:
    """A query's own judgments are its labels, so they recall nothing for it."""
    legs: list[Leg] = []
    if history.clicks and history.clicks.spellings:
        legs.append(ChoiceLeg(CLICKS, history.clicks, least_visitors=LEAST_VISITORS, counts_own_query=True))
    if history.judgments and history.judgments.spellings:
        legs.append(ChoiceLeg(JUDGMENTS, history.judgments, least_visitors=1, counts_own_query=False))
    return legs
