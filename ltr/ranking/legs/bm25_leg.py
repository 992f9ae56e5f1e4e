"""Recall by the query's terms."""

from dataclasses import dataclass

from ltr.index.interface import TermSearch
from ltr.ranking.candidates import Candidates
from ltr.ranking.legs.leg import BM25, ScopedQuery
from ltr.runtime.arrays import Floats
from ltr.text.identifiers import Phrase

MAX_MODEL_NUMBERS = 3  # each costs a search of its own


@dataclass(frozen=True)
class Bm25Leg:
    depth: int
    weight: float
    name: str = BM25

    def search(self, asked: ScopedQuery) -> TermSearch:
        query = asked.query
        exact = (query.literal,) if query.literal else query.model_numbers[:MAX_MODEL_NUMBERS]
        synonyms = [Phrase(each.terms) for each in query.alternatives if len(each.terms) > 1 and len(each.adds) > 1]
        head = query.role_terms[0] if query.has_accessories else None
        return TermSearch(query.weights, self.depth, (*exact, *synonyms[:MAX_MODEL_NUMBERS]), head)

    def score(self, candidates: Candidates) -> Floats:
        return candidates.bm25
