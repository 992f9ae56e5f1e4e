"""The recall legs that find what visitors chose, or judges approved, for a query and for queries like it."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import repeat

import numpy as np

from ltr.features.history import NEIGHBOURS, History, PairRecord, Votes
from ltr.ranking.candidates import Candidates
from ltr.ranking.legs.leg import IdList, Leg, ScopedQuery
from ltr.runtime.arrays import Floats, Ints
from ltr.runtime.kernels import kernel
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
PRIOR_WEIGHT = 1.0  # keeps a share low while the evidence is thin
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
        documents, shares = _shares(self._record.votes, queries, likeness, self._least_visitors)
        ids = self._record.ids_of(documents)
        return _Chosen(dict(zip(ids, shares.tolist(), strict=True)), ids[:DEPTH])

    def _alike(self, key: str, vector: Floats | None) -> tuple[Ints, Floats]:
        record = self._record
        assert record.spellings
        own = record.number_of(key)
        by_meaning, cosines = record.nearest(vector, own)
        by_spelling, spelt_alike = record.spellings.nearest(key, NEIGHBOURS)
        likeness_of = {own: 1.0} if self._counts_own_query and own >= 0 else {}
        meant_alike = (cosines - UNRELATED_COSINE) / (1 - UNRELATED_COSINE)
        for queries, likenesses in ((by_meaning, meant_alike), (by_spelling, spelt_alike)):
            for query, likeness in zip(queries.tolist(), likenesses.tolist(), strict=True):
                if query != own and likeness >= likeness_of.get(query, LEAST_LIKENESS):
                    likeness_of[query] = min(likeness, 1)
        return np.fromiter(likeness_of, np.int64), np.fromiter(likeness_of.values(), np.float64)


@kernel
def _shares(votes: Votes, queries: Ints, likeness: Floats, least_visitors: int) -> tuple[Ints, Floats]:
    """The documents that enough visitors chose, by their share of the queries' weighted votes, the greatest first."""
    weighted = {}
    visitors = {}  # no visitor adds more than 1 to a document, over all queries
    all_weights = PRIOR_WEIGHT
    for number, query in enumerate(queries):
        first, end = votes.offsets[query], votes.offsets[query + 1]
        total = votes.votes[first:end].sum()
        weight = likeness[number] ** SHARPNESS * total**TRAFFIC_POWER
        all_weights += weight
        for pair in range(first, end):
            if votes.votes[pair] > 0:
                document = votes.document[pair]
                if document not in weighted:
                    weighted[document] = 0.0
                    visitors[document] = 0.0
                weighted[document] += weight * votes.votes[pair] / total
                visitors[document] += votes.visitors[pair]
    supported = np.array([each for each in visitors if visitors[each] > least_visitors - 1 + _ROUNDING], np.int64)
    documents = np.sort(supported)  # so that ties go by number
    shares = np.array([weighted[each] / all_weights for each in documents], np.float64)
    order = np.argsort(-shares, kind="mergesort")
    return documents[order], shares[order]


def legs_of(history: History) -> list[Leg]:
    """A query's own judgments are its labels, so they recall nothing for it."""
    legs: list[Leg] = []
    if history.clicks and history.clicks.spellings:
        legs.append(ChoiceLeg(CLICKS, history.clicks, least_visitors=LEAST_VISITORS, counts_own_query=True))
    if history.judgments and history.judgments.spellings:
        legs.append(ChoiceLeg(JUDGMENTS, history.judgments, least_visitors=1, counts_own_query=False))
    return legs
