"""Which documents match a query, as against merely being its nearest. A request's filters change nothing."""

import random
from dataclasses import replace
from functools import cached_property
from string import ascii_lowercase

import numpy as np

from ltr.index.interface import EVERYTHING, Index, Matches, QueryWord, Scope, VectorSearch
from ltr.neural.identity import QueryVector
from ltr.ranking.candidates import Candidates
from ltr.ranking.legs.leg import VECTOR
from ltr.ranking.retriever import Retriever
from ltr.text.analyzer import HAN, words_of
from ltr.text.identifiers import FUNCTION_WORDS

COVERAGE_SHARE = 0.75  # of the best in the catalog: a blue kettle is no match for `red kettle` if a red one exists
COSINE_SHARE = 0.85  # of the best cosine in the catalog
STRICT_COSINE_SHARE = 0.95  # in its place, where some document has every word
UNRELATED_COSINE = 0.3  # in a small catalog, unrelated words reach this although nonsense does not
NONSENSE_QUERIES = 40
NOISE_DEVIATIONS = 2.5  # past their mean, which about one nonsense query in a hundred exceeds


class Matcher:
    def __init__(self, retriever: Retriever, min_similarity: float | None) -> None:
        self._retriever = retriever
        self._index = retriever.index
        self._min_similarity = min_similarity

    def finds_nothing(self, candidates: Candidates) -> bool:
        """No telling word of the query is in the catalog, and no document is nearer to it than to nonsense.

        What a leg has found by itself, such as by earlier clicks, needs neither.
        """
        if candidates.listing_legs:
            return False
        query = candidates.query
        telling = set(query.weights) - FUNCTION_WORDS
        if candidates.vector:  # without vectors, a lone Chinese character is all that there is to go by
            telling = {term for term in telling if not _is_scrap(term)}
        if any(candidates.evidence.known[candidates.evidence.slots[term]] for term in telling):
            return False
        if query.sequence and candidates.evidence.known[candidates.typed_slots].all():  # "it", or "猫"
            return False
        if query.alternatives and candidates.has_all_terms.any():  # "csharp", for C#
            return False
        return not self._near(candidates)

    def matches(self, candidates: Candidates) -> Matches | None:
        """None when the query has no words, so that everything matches."""
        query = candidates.query
        if not query.text:
            return None
        terms: list[str] = []
        if not self.finds_nothing(candidates):
            typed = list(dict.fromkeys(query.sequence))
            terms = [term for term in typed if term not in FUNCTION_WORDS] or typed
        pairs = [term for term in query.weights if HAN.match(term) and len(term) == 2]
        pairs = [pair for pair in pairs if candidates.evidence.known[candidates.evidence.slots[pair]]]

        def part(term: str) -> QueryWord:
            # A Chinese character counts only within a word of the query, where the catalog has one.
            own = [(pair,) for pair in pairs if term in pair] or [(term,)]
            synonyms = [alternative.terms for alternative in query.alternatives if term in alternative.covers]
            return QueryWord(
                float(candidates.evidence.idf[candidates.evidence.slots[term]]), spellings=(*own, *synonyms)
            )

        near = () if query.literal else self._near(candidates)
        return Matches(weights=query.weights, parts=tuple(map(part, terms)), share=COVERAGE_SHARE, ids=near)

    def _near(self, candidates: Candidates) -> tuple[str, ...]:
        if candidates.vector is None or not candidates.query.sequence:
            return ()
        unfiltered = replace(candidates.scope, filter=())
        ids, cosines = _nearest(candidates.index, candidates.vector, self._retriever.vector_depth, unfiltered)
        (with_every_word,) = candidates.index.joint_frequencies([candidates.query.sequence], candidates.scope.visible)
        share = STRICT_COSINE_SHARE if with_every_word else COSINE_SHARE
        least = max(self._noise_floor(candidates.query.text), share * max(cosines, default=0))
        return tuple(doc_id for doc_id, cosine in zip(ids, cosines, strict=True) if cosine >= least)

    def _noise_floor(self, text: str) -> float:
        """Random letters come nearer to a catalog's odd names than unrelated words do, so they must pass more."""
        encoder = self._retriever.encoder
        if self._min_similarity is not None or encoder is None:
            return self._min_similarity or 0
        words = [word for word in words_of(text) if word not in FUNCTION_WORDS]
        has_meaning = any(map(encoder.is_wordlike, words))
        mean, deviation = self._nonsense
        floor = mean if has_meaning else mean + NOISE_DEVIATIONS * deviation
        return max(floor, UNRELATED_COSINE)

    @cached_property
    def _nonsense(self) -> tuple[float, float]:
        """How near it gets to this catalog, which differs too much by encoder and size to be a constant."""
        draw = random.Random(0)
        best: list[float] = []
        for _ in range(NONSENSE_QUERIES):
            words = ("".join(draw.choices(ascii_lowercase, k=draw.randint(4, 9))) for _ in range(draw.randint(1, 3)))
            if encoder := self._retriever.encoder:
                best += _nearest(self._index.reader(), encoder.encode_query(" ".join(words)), 1, EVERYTHING)[1]
        return float(np.mean(best or 0)), float(np.std(best or 0))


def _is_scrap(term: str) -> bool:
    """One character, or two that are not Chinese."""
    return len(term) == 1 or (len(term) == 2 and not HAN.match(term))


def _nearest(index: Index, vector: QueryVector, depth: int, scope: Scope) -> tuple[list[str], list[float]]:
    ids = index.recall({VECTOR: VectorSearch(vector, depth)}, scope)[VECTOR]
    return ids, index.similarities(ids, vector).best_passage.tolist()
