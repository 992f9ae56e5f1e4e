"""Which documents match a query, as against merely being its nearest. A request's filters change nothing."""

import random
from dataclasses import replace
from functools import cached_property
from itertools import chain, compress
from string import ascii_lowercase

import numpy as np

from ltr.index.interface import EVERYTHING, Index, Matches, QueryWord, Scope, Similarities, VectorSearch
from ltr.neural.identity import QueryVector
from ltr.ranking import unrelated_queries
from ltr.ranking.candidates import Candidates
from ltr.ranking.legs.leg import VECTOR
from ltr.ranking.retriever import Retriever
from ltr.text.analyzer import CHINESE_WORD, words_of
from ltr.text.folding import HAN
from ltr.text.identifiers import FUNCTION_WORDS

# These four were chosen on the first 150 queries of a set of captions in which every pair is judged.
COVERAGE_SHARE = 0.9  # of the best in the catalog: a blue kettle is no match for `red kettle` if a red one exists
COSINE_SHARE = 0.93  # of the best cosine in the catalog
MATCHING_COSINE = 0.5  # `couch` is 0.6 from a sofa, and `shampoo` 0.3 from eyebrow gel
OVER_NONSENSE = 0.25  # a document that the encoder cannot read is near every query that it cannot read either

UNRELATED_COSINE = 0.3  # in a small catalog, unrelated words reach this although nonsense does not
NONSENSE_QUERIES = 40
NOISE_DEVIATIONS = 2.5  # past their mean, which about one nonsense query in a hundred exceeds
_HAN_LETTERS = "".join(map(chr, range(0x4E00, 0x9FA6)))


class Matcher:
    def __init__(self, retriever: Retriever, min_similarity: float | None) -> None:
        self._retriever = retriever
        self._index = retriever.index
        self._min_similarity = min_similarity
        self._unrelated_cosines: dict[tuple[str, ...], float] = {}

    def finds_nothing(self, candidates: Candidates) -> bool:
        """No content word of the query is in the catalog, and no document is nearer to it than to nonsense.

        What a leg has found by itself, such as by earlier clicks, needs neither.
        """
        if candidates.listing_legs:
            return False
        query = candidates.query
        content_terms = set(query.weights) - FUNCTION_WORDS
        if candidates.vector:  # without vectors, a lone Chinese character is all that there is to go by
            content_terms = {term for term in content_terms if not _is_scrap(term)}
        if any(candidates.evidence.known[candidates.evidence.slots[term]] for term in content_terms):
            return False
        if query.sequence and candidates.evidence.known[candidates.typed_slots].all():  # "it", or "猫"
            return False
        if query.alternatives and candidates.has_all_terms.any():  # "csharp", for C#
            return False
        if candidates.vector is None or not query.sequence:
            return True
        return max(self._nearest(candidates, 1)[1].best_passage, default=0) < self._noise_floor(query.text)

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
        words = [term for term in query.weights if term.startswith(CHINESE_WORD) and len(term) == len("=本田")]
        words = [word for word in words if candidates.evidence.known[candidates.evidence.slots[word]]]

        def part(term: str) -> QueryWord:
            # A Chinese character counts only within a word of the query, where the catalog has one.
            own = (
                [(word,) for word in words if term in word] or [(pair,) for pair in pairs if term in pair] or [(term,)]
            )
            synonyms = [alternative.terms for alternative in query.alternatives if term in alternative.covers]
            return QueryWord(
                float(candidates.evidence.idf[candidates.evidence.slots[term]]), spellings=(*own, *synonyms)
            )

        near = () if query.literal else self._alike_in_meaning(candidates)
        parts = tuple(map(part, terms))
        needed = self._needed(candidates, terms)
        return Matches(query.weights, parts, COVERAGE_SHARE, near, needed, self._barred(candidates))

    def unrelated_cosine(self, text: str) -> float:
        """How near a query on another subject, in the text's language, usually gets to this catalog."""
        queries = unrelated_queries.CHINESE if HAN.search(text) else unrelated_queries.ENGLISH
        if queries not in self._unrelated_cosines:
            encoder = self._retriever.encoder
            vectors = list(map(encoder.encode_query, queries)) if encoder else []
            self._unrelated_cosines[queries] = float(np.median(self._best_cosines(vectors)))
        return self._unrelated_cosines[queries]

    def _needed(self, candidates: Candidates, terms: list[str]) -> tuple[QueryWord, ...]:
        """Where some document has the whole query, its quantities and other numbers are not to be done without."""
        query = candidates.query
        numbers = [term for term in terms if term[0].isdigit()]
        if not (numbers or query.measures) or not _with_every_word(candidates):
            return ()
        quantities = [each for each in query.measures.quantities if each.spellings]
        spelt = [tuple(number + unit for number, unit in each.spellings) for each in quantities]
        in_others = {term for each in query.alternatives for term in each.covers}
        in_others |= {term for each in quantities for term in each.typed}
        spelt += [((number,),) for number in numbers if number not in in_others or query.has_identifier]
        return tuple(QueryWord(1, spellings) for spellings in spelt)

    def _barred(self, candidates: Candidates) -> tuple[str, ...]:
        """Where the catalog has the product itself, what is only for it is no match."""
        query = candidates.query
        if not query.has_accessories:
            return ()
        accessory = query.role_terms[1]
        groups = [query.product, (*query.product, accessory)]
        with_words, accessories = candidates.index.joint_frequencies(groups, candidates.scope.visible)
        return (accessory,) if with_words > accessories else ()

    def _alike_in_meaning(self, candidates: Candidates) -> tuple[str, ...]:
        """Only where no document has every word, as `couch` in a shop of sofas."""
        query = candidates.query
        if candidates.vector is None or not query.sequence or _with_every_word(candidates):
            return ()
        ids, similar = self._nearest(candidates, self._retriever.vector_depth)
        cosines = similar.best_passage
        nonsense = self._chinese_nonsense if HAN.search(query.text) else self._latin_nonsense
        is_related = cosines - similar.vectors @ np.mean([each.values for each in nonsense], axis=0) >= OVER_NONSENSE
        floor = (
            max(self._noise_floor(query.text), MATCHING_COSINE)
            if self._min_similarity is None
            else self._min_similarity
        )
        least = max(floor, COSINE_SHARE * cosines.max(initial=0, where=is_related))
        return tuple(compress(ids, is_related & (cosines >= least)))

    def _nearest(self, candidates: Candidates, depth: int) -> tuple[list[str], Similarities]:
        assert candidates.vector
        unfiltered = replace(candidates.scope, filter=())
        return _nearest(candidates.index, candidates.vector, min(depth, self._retriever.vector_depth), unfiltered)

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
        best = self._best_cosines(self._latin_nonsense)
        return float(np.mean(best)), float(np.std(best))

    def _best_cosines(self, vectors: list[QueryVector]) -> list[float]:
        """In two round trips, however many there are."""
        index = self._index.reader()
        by_name = {f"unrelated {number}": vector for number, vector in enumerate(vectors)}
        found = index.recall({name: VectorSearch(vector, 1) for name, vector in by_name.items()}, EVERYTHING)
        index.fetch(list(dict.fromkeys(chain(*found.values()))), [], EVERYTHING)
        best = [cosine for name, ids in found.items() for cosine in index.similarities(ids, by_name[name]).best_passage]
        return best or [0]

    @cached_property
    def _latin_nonsense(self) -> list[QueryVector]:
        return self._encoded_nonsense(ascii_lowercase, 4, 9)

    @cached_property
    def _chinese_nonsense(self) -> list[QueryVector]:
        return self._encoded_nonsense(_HAN_LETTERS, 1, 2)

    def _encoded_nonsense(self, letters: str, shortest: int, longest: int) -> list[QueryVector]:
        draw = random.Random(0)
        vectors = []
        for _ in range(NONSENSE_QUERIES):
            count = draw.randint(1, 3)
            words = ["".join(draw.choices(letters, k=draw.randint(shortest, longest))) for _ in range(count)]
            if encoder := self._retriever.encoder:
                vectors.append(encoder.encode_query(" ".join(words)))
        return vectors


def _with_every_word(candidates: Candidates) -> bool:
    """Whether any visible document has them all, if only in another spelling."""
    if candidates.has_all_terms.any():
        return True
    return bool(candidates.index.joint_frequencies([candidates.query.sequence], candidates.scope.visible)[0])


def _is_scrap(term: str) -> bool:
    """One character, or two that are not Chinese."""
    return len(term) == 1 or (len(term) == 2 and not HAN.match(term))


def _nearest(index: Index, vector: QueryVector, depth: int, scope: Scope) -> tuple[list[str], Similarities]:
    ids = index.recall({VECTOR: VectorSearch(vector, depth)}, scope)[VECTOR]
    return ids, index.similarities(ids, vector)
