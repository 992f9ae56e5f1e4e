"""What a typed query asks for: its terms, phrases, exclusions, quantities, model numbers and other spellings."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import regex

from ltr.settings import QuerySettings
from ltr.text.accessories import MOST_TERMS, product_terms
from ltr.text.analyzer import (
    ACCESSORY_FOR,
    CHINESE_WORD,
    FRAGMENT,
    HEAD,
    OVERLAY,
    phrase_of,
    tokens_of,
    whole_term,
    words_of,
)
from ltr.text.clauses import flags_in, split_clauses
from ltr.text.folding import HAN, simplify, simplify_query
from ltr.text.identifiers import Phrase, is_identifier, model_numbers
from ltr.text.long_queries import key_parts
from ltr.text.negation import without_negations
from ltr.text.prices import without_price
from ltr.text.quantities import Measures, Quantity, measures_in
from ltr.text.spelling import Speller, Vocabulary
from ltr.text.synonyms import Synonyms

ACCESSORY_SHARE = 0.05  # of the documents with the word; fewer are only a turn of phrase, as in `A Time for Love`
CHINESE_WORD_WEIGHT = 0.05  # it only breaks ties, since its characters and its pairs count already
_HAN_PAIR = regex.compile(r"\p{Han}{2}")


@dataclass(frozen=True)
class Alternative:
    """A document that has `terms` side by side has, in effect, the query's `covers`."""

    covers: tuple[str, ...]
    terms: tuple[str, ...]
    adds: tuple[str, ...] = ()  # the terms that BM25 scores for its sake alone, and so only where it stands


@dataclass(frozen=True)
class Query:
    text: str  # what the neural models read: no operators, spelling corrected
    corrected: str | None  # the whole query as it was searched, when a word was changed
    sequence: tuple[str, ...]  # the terms that have a position, in order
    weights: dict[str, float]  # every term that BM25 scores
    alternatives: tuple[Alternative, ...]
    required: tuple[Phrase, ...]
    unquoted: frozenset[str]  # the terms outside those, where there are any
    excluded: tuple[Phrase, ...]
    excluded_words: tuple[str, ...]  # as typed
    price: dict[str, float]  # its bounds, as a filter writes them
    measures: Measures  # in the spellings that the catalog has
    product: tuple[str, ...]  # the terms that say what is wanted, with the head last
    has_accessories: bool  # some titles say that they are for it
    model_numbers: tuple[Phrase, ...]
    has_identifier: bool
    literal: Phrase | None  # the query is just this identifier or quoted phrase
    lone_term: str | None  # the query is just this word, or pair of Chinese characters

    @property
    def role_terms(self) -> tuple[str, ...]:
        """Those of the product itself and of its accessories, or none where the query names no product."""
        if not 0 < len(self.product) <= MOST_TERMS:
            return ()
        return HEAD + self.product[-1], ACCESSORY_FOR + self.product[-1]


def query_key(text: str) -> str:
    """Queries that differ only in case, width or spacing share their history."""
    return " ".join(simplify(text).casefold().split())


class QueryParser:
    def __init__(
        self,
        settings: QuerySettings,
        vocabulary: Vocabulary,
        is_real_word: Callable[[str], bool],
        *,
        has_prices: bool = False,
    ) -> None:
        self._vocabulary = vocabulary
        self._synonyms = Synonyms(settings)
        self._is_known_to_the_encoder = is_real_word
        self._corrects = settings.correct_spelling
        self._has_prices = has_prices

    def with_vocabulary(self, vocabulary: Vocabulary) -> Self:
        parser = copy.copy(self)
        parser._vocabulary = vocabulary
        return parser

    def parse(self, typed: str, *, unquote: bool = False) -> Query:
        vocabulary = self._vocabulary
        typed = simplify_query(key_parts(typed))  # a file's query has not been through a request
        clauses = split_clauses(typed, self._correct, unquote=unquote, flags=flags_in(typed, vocabulary))
        text = clauses.wanted
        excluded = dict(clauses.excluded)
        price: dict[str, float] = {}
        if not (clauses.required or unquote):  # quotes are how to ask for the very words
            if self._has_prices:
                text, price = without_price(text, vocabulary)
            text, negations = without_negations(text, vocabulary)
            excluded |= negations
        text = " ".join(text.split())

        words = words_of(text)
        tokens = [token for word in words for token in tokens_of(word)]
        sequence = tuple(token.term for token in tokens if not token.marks & OVERLAY)
        # v2.3.1 does not ask for v2.3.
        weights = {token.term: 1.0 for token in tokens if not (token.marks & FRAGMENT and token.term[0].isdigit())}
        weights |= {term: CHINESE_WORD_WEIGHT for term in weights if term.startswith(CHINESE_WORD)}
        measures = measures_in(sequence)
        measures = replace(measures, quantities=tuple(map(self._as_in_the_catalog, measures.quantities)))
        alternatives = [*self._joined_spellings(words, weights), *self._expand_synonyms(sequence, weights)]
        alternatives += [each for quantity in measures.quantities for each in self._other_spellings(quantity, weights)]
        codes = [word for word in words if not (measures and _is_only_a_measure(word))]
        has_identifier = any(map(is_identifier, codes))
        product = _without_measures(product_terms(text), measures)

        literal = None
        if clauses.required and not words_of(clauses.free):
            literal = clauses.required[0]
        elif has_identifier and " " not in text and not HAN.search(text):
            literal = Phrase.of(words)

        lone_term = None
        if _HAN_PAIR.fullmatch(text):
            lone_term = words[0]
        elif len(sequence) == 1:
            lone_term = sequence[0]

        return Query(
            text=text,
            corrected=clauses.searched if clauses.searched != typed else None,
            sequence=sequence,
            weights=weights,
            alternatives=tuple(alternatives),
            required=clauses.required,
            unquoted=frozenset(phrase_of(clauses.free) if clauses.required else ()),
            excluded=tuple(excluded.values()),
            excluded_words=tuple(excluded),
            price=price,
            measures=measures,
            product=product,
            has_accessories=self._has_accessories(product),
            model_numbers=tuple(
                each for each in model_numbers(codes) if each.is_code or each.terms[-1] not in measures.numbers
            ),
            has_identifier=has_identifier,
            literal=literal,
            lone_term=lone_term,
        )

    def _correct(self, text: str, ends_the_query: bool) -> str:
        if not self._corrects:
            return text
        return Speller(self._vocabulary, self._is_real_word).correct(text, ends_the_query=ends_the_query)

    def _has_accessories(self, product: tuple[str, ...]) -> bool:
        """`Shoes for Men` are no accessories, since no title is of a man."""
        if not 0 < len(product) <= MOST_TERMS:
            return False
        word = product[-1]
        frequency = self._vocabulary.document_frequency
        if not frequency(ACCESSORY_FOR + word) or not (HAN.match(word) or frequency(HEAD + word)):
            return False
        accessories, with_word = self._vocabulary.joint_frequencies([[ACCESSORY_FOR + word], [word]])
        return accessories >= ACCESSORY_SHARE * with_word

    def _is_real_word(self, word: str) -> bool:
        return whole_term(word) in self._synonyms.terms or self._is_known_to_the_encoder(word)

    def _joined_spellings(self, words: list[str], weights: dict[str, float]) -> Iterator[Alternative]:
        """`spider man` and `spider-man` also find `spiderman`."""
        latin = [word if not HAN.match(word) else "" for word in words]
        for word in filter(None, latin):
            for token in tokens_of(word):
                if token.marks & OVERLAY and not token.marks & FRAGMENT:
                    yield Alternative(phrase_of(word), (token.term,))
        for first, second in pairwise(latin):
            joined = whole_term(first + second)
            if first.isalpha() and len(first) > 1 and second and self._vocabulary.document_frequency(joined):
                covers = phrase_of(f"{first} {second}")
                if joined not in covers:
                    yield self._add_alternative(weights, covers, [joined], (joined,))

    def _expand_synonyms(self, sequence: tuple[str, ...], weights: dict[str, float]) -> Iterator[Alternative]:
        for covers, synonym in self._synonyms.within(sequence):
            if terms := [token.term for word in words_of(synonym) for token in tokens_of(word)]:
                yield self._add_alternative(weights, covers, terms, phrase_of(synonym))

    def _as_in_the_catalog(self, quantity: Quantity) -> Quantity:
        def is_known(terms: tuple[str, ...]) -> bool:
            return all(map(self._vocabulary.document_frequency, terms))

        units = tuple(filter(is_known, quantity.units))
        spellings = tuple((number, unit) for number, unit in quantity.spellings if unit in units and is_known(number))
        return replace(quantity, units=units, spellings=spellings)

    def _other_spellings(self, quantity: Quantity, weights: dict[str, float]) -> Iterator[Alternative]:
        """A unit weighs what its commonest spelling does, or `inch` would be a rare word in a catalog of `in.`."""
        idf = self._vocabulary.idf
        commonest = min(sum(map(idf, unit)) for unit in quantity.same_unit)
        for unit in quantity.same_unit:
            if unit == quantity.unit:
                weights |= dict.fromkeys(unit, commonest / sum(map(idf, unit)))
        for number, unit in quantity.spellings:
            if number + unit != quantity.typed:
                yield self._add_alternative(weights, quantity.typed, [*number, *unit], number + unit)

    def _add_alternative(
        self, weights: dict[str, float], covers: tuple[str, ...], terms: list[str], needed: tuple[str, ...]
    ) -> Alternative:
        """A rare synonym must not outscore the words that were typed."""
        idf = self._vocabulary.idf
        added = tuple(term for term in dict.fromkeys(terms) if term not in weights)
        replaced = sum(weights[term] * idf(term) for term in covers if term not in terms)
        weights |= dict.fromkeys(added, min(1.0, replaced / max(sum(map(idf, added)), 1e-9)))
        return Alternative(covers, needed, added)


def _is_only_a_measure(word: str) -> bool:
    """`16gb` and `2x4x8` mix digits and letters, and yet are no codes."""
    terms = phrase_of(word)
    measures = measures_in(terms)
    return len(terms) > 1 and bool(measures) and not _without_measures(terms, measures)


def _without_measures(terms: tuple[str, ...], measures: Measures) -> tuple[str, ...]:
    of_measures = {*measures.numbers, *(term for each in measures.quantities for term in each.unit), "x"}
    return tuple(term for term in terms if term not in of_measures)
