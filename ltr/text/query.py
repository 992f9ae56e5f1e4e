"""What a typed query asks for: its terms, phrases, exclusions, model numbers and other spellings."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import regex

from ltr.settings import QuerySettings
from ltr.text.analyzer import HAN, OVERLAY, analyze, phrase_of, simplify, tokens_of, whole_term, words_of
from ltr.text.identifiers import Phrase, is_identifier, model_numbers
from ltr.text.spelling import Speller, Vocabulary

# A quote that follows a digit is an inch mark; "-40" is a number and "--force" is a flag.
_QUOTED = r"""(?<![0-9A-Za-z])["“「『](?P<words>[^"“”「」『』]+)["”」』]"""
_OPERATOR = regex.compile(rf"(?<!\S)(?P<minus>-)(?:{_QUOTED}|(?P<words>(?=\d*\p{{L}})\w\S*))|{_QUOTED}")
_HAN_PAIR = regex.compile(r"\p{Han}{2}")


@dataclass(frozen=True)
class Alternative:
    """A document that has all of `terms` has, in effect, the query's `covers`."""

    covers: tuple[str, ...]
    terms: tuple[str, ...]


@dataclass(frozen=True)
class Query:
    text: str  # what the neural models read: no operators, spelling corrected
    corrected: str | None  # the whole query as it was searched, when a word was changed
    sequence: tuple[str, ...]  # the terms that have a position, in order
    weights: dict[str, float]  # every term that BM25 scores
    alternatives: tuple[Alternative, ...]
    required: tuple[Phrase, ...]
    excluded: tuple[Phrase, ...]
    model_numbers: tuple[Phrase, ...]
    has_identifier: bool
    literal: Phrase | None  # the query is just this identifier or quoted phrase
    lone_term: str | None  # the query is just this word, or pair of Chinese characters


@dataclass(frozen=True)
class _Clauses:
    """A query split at its quotes and dashes."""

    searched: str  # all of it, with its spelling corrected
    wanted: str  # the same without operators and excluded words
    free: str  # only what no operator governs
    required: tuple[Phrase, ...]
    excluded: tuple[Phrase, ...]


def query_key(text: str) -> str:
    """Queries that differ only in case, width or spacing share their history."""
    return " ".join(simplify(text).casefold().split())


class QueryParser:
    def __init__(self, settings: QuerySettings, vocabulary: Vocabulary, is_real_word: Callable[[str], bool]) -> None:
        self._vocabulary = vocabulary
        self._synonyms: dict[tuple[str, ...], list[str]] = {}
        for group in settings.synonyms:
            for member in group:
                self._synonyms.setdefault(phrase_of(member), []).extend(other for other in group if other != member)
        self._longest_synonym = max(map(len, self._synonyms), default=0)
        listed = {term for phrase in self._synonyms for term in phrase}
        self._is_real_word: Callable[[str], bool] = lambda word: whole_term(word) in listed or is_real_word(word)
        self._corrects = settings.correct_spelling

    def with_vocabulary(self, vocabulary: Vocabulary) -> Self:
        parser = copy.copy(self)
        parser._vocabulary = vocabulary
        return parser

    def parse(self, typed: str, *, unquote: bool = False, command: bool = False) -> Query:
        """In a `command`, a dash excludes nothing."""
        typed = " ".join(simplify(typed).split())
        clauses = self._clauses(typed, unquote=unquote, command=command)
        text = " ".join(clauses.wanted.split())
        words = words_of(text)
        tokens = [token for word in words for token in tokens_of(word)]
        sequence = tuple(token.term for token in tokens if not token.marks & OVERLAY)
        weights = {token.term: 1.0 for token in tokens}
        alternatives = [*self._joined_spellings(words, weights), *self._expand_synonyms(sequence, weights)]
        has_identifier = any(map(is_identifier, words))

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
            excluded=clauses.excluded,
            model_numbers=tuple(model_numbers(words)),
            has_identifier=has_identifier,
            literal=literal,
            lone_term=lone_term,
        )

    def _clauses(self, typed: str, *, unquote: bool, command: bool) -> _Clauses:
        operators = [each for each in _OPERATOR.finditer(typed) if not (command and each["minus"])]
        edges = [0, *(edge for operator in operators for edge in operator.span()), len(typed)]
        free = [typed[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
        if self._corrects and not command:
            free = list(map(Speller(self._vocabulary, self._is_real_word).correct, free))
        searched = wanted = free[0]
        required: list[Phrase] = []
        excluded: list[Phrase] = []
        for operator, after in zip(operators, free[1:], strict=True):
            if operator["minus"]:
                searched += operator[0] + after
                wanted += after
                excluded.append(Phrase.of(words_of(operator["words"])))
                continue
            wanted += f" {operator['words']} {after}"
            if unquote:
                searched += operator["words"] + after
            else:
                searched += operator[0] + after
                required.append(Phrase.of(words_of(operator["words"])))
        return _Clauses(
            searched=searched,
            wanted=wanted,
            free=" ".join(free),
            required=tuple(phrase for phrase in required if phrase.terms),
            excluded=tuple(phrase for phrase in excluded if phrase.terms),
        )

    def _joined_spellings(self, words: list[str], weights: dict[str, float]) -> Iterator[Alternative]:
        """`spider man` and `spider-man` also find `spiderman`."""
        latin = [word if not HAN.match(word) else "" for word in words]
        for word in filter(None, latin):
            tokens = tokens_of(word)
            if tokens and tokens[-1].marks & OVERLAY:
                yield Alternative(phrase_of(word), (tokens[-1].term,))
        for first, second in pairwise(latin):
            joined = whole_term(first + second)
            if first.isalpha() and len(first) > 1 and second and self._vocabulary.document_frequency(joined):
                covers = phrase_of(f"{first} {second}")
                if joined not in covers:
                    yield self._add_alternative(weights, covers, [joined], (joined,))

    def _expand_synonyms(self, sequence: tuple[str, ...], weights: dict[str, float]) -> Iterator[Alternative]:
        for start in range(len(sequence)):
            for end in range(start + 1, min(start + self._longest_synonym, len(sequence)) + 1):
                for synonym in self._synonyms.get(sequence[start:end], ()):
                    if terms := [token.term for token in analyze(synonym)]:
                        yield self._add_alternative(weights, sequence[start:end], terms, phrase_of(synonym))

    def _add_alternative(
        self, weights: dict[str, float], covers: tuple[str, ...], terms: list[str], needed: tuple[str, ...]
    ) -> Alternative:
        """A rare synonym must not outscore the word that was typed."""
        weight = min(1.0, sum(map(self._vocabulary.idf, covers)) / sum(map(self._vocabulary.idf, terms)))
        for term in terms:
            weights.setdefault(term, weight)
        return Alternative(covers, needed)
