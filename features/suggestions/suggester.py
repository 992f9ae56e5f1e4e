"""/suggest: the queries that led others to a click, then the catalog's phrases. Each is checked for the caller."""

import threading
import time
from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel, Field

from ltr.features.popular import Popular
from ltr.features.suggestions.catalog_phrases import catalog_phrases
from ltr.features.suggestions.checks import SuggestionChecker
from ltr.features.suggestions.completions import Completion, Completions, folded
from ltr.ranking.cascade import Cascade
from ltr.ranking.messages import QueryText, VisitorMessage, with_example
from ltr.ranking.scope import open_fields
from ltr.ranking.visible_words import VisibleWords
from ltr.text.analyzer import phrase_of

MOST_SUGGESTIONS = 20
CHECKED_MULTIPLE = 4  # of the limit, from each source
LONGEST_TYPED = 100  # characters
LEAST_LETTERS_FOR_A_WORD = 3
KEPT_MULTIPLE = 200  # a changing catalog's phrases are kept this many times as long as they took to gather
SuggestionSource = Literal["searches", "catalog"]


class SuggestRequest(VisitorMessage):
    model_config = with_example(query="ket")

    query: QueryText = Field(description="What has been typed so far. Empty gives the most popular.")
    limit: int = Field(5, ge=1, le=MOST_SUGGESTIONS)


class Suggestion(BaseModel, frozen=True):
    text: str
    source: SuggestionSource


class SuggestReply(BaseModel, frozen=True):
    suggestions: list[Suggestion]
    took_ms: float


class Suggester:
    """Its tables are made when they are first needed, so a service that is never asked pays nothing."""

    def __init__(self) -> None:
        self._building = threading.Lock()
        self._searched: tuple[Popular, Completions] | None = None
        self._phrases: _Phrases | None = None
        self._checker: SuggestionChecker | None = None

    def suggest(self, request: SuggestRequest, cascade: Cascade, popular: Popular) -> SuggestReply:
        started = time.perf_counter()
        found = self._suggestions(request, cascade, popular) if len(request.query) <= LONGEST_TYPED else []
        return SuggestReply(suggestions=found, took_ms=round((time.perf_counter() - started) * 1000, 2))

    def _suggestions(self, request: SuggestRequest, cascade: Cascade, popular: Popular) -> list[Suggestion]:
        checker = self._checker
        if checker is None or checker.cascade is not cascade:
            checker = self._checker = SuggestionChecker(cascade)
        index = cascade.retriever.index.reader()
        scope = cascade.scope_for(request.caller)
        typed = folded(request.query)
        tables: dict[SuggestionSource, Completions] = {
            "searches": self._of_searches(popular),
            "catalog": self._of_catalog(cascade),
        }
        count = CHECKED_MULTIPLE * request.limit
        chosen: dict[object, Suggestion] = {}

        def take(source: SuggestionSource, completions: Sequence[Completion]) -> None:
            for start in range(0, len(completions), request.limit):
                if len(chosen) < request.limit:
                    for each in checker.passing(completions[start : start + request.limit], scope, index):
                        # `kettles` adds nothing beside `kettle`, unless visitors type both.
                        stems = phrase_of(each.text)
                        name = each.text if source == "searches" and stems in chosen else stems
                        chosen.setdefault(name, Suggestion(text=each.text, source=source))

        for source, table in tables.items():
            if len(chosen) < request.limit:
                take(source, table.beginning_with(typed, count))
        if len(chosen) < request.limit:
            take("catalog", _with_last_word_completed(typed, cascade.retriever.words_in(scope, index), count))
        if not chosen:
            for source, table in tables.items():
                take(source, table.nearly_beginning_with(typed, count))
        if not chosen and (corrected := cascade.retriever.parse(typed, scope, index).corrected):
            take("catalog", [Completion(corrected, 0, ())])
        return list(chosen.values())[: request.limit]

    def _of_searches(self, popular: Popular) -> Completions:
        if self._searched is None or self._searched[0] is not popular:
            with self._building:
                if self._searched is None or self._searched[0] is not popular:
                    self._searched = popular, Completions(Completion(*row) for row in popular.queries.iter_rows())
        return self._searched[1]

    def _of_catalog(self, cascade: Cascade) -> Completions:
        if self._phrases is None or not self._phrases.is_usable_for(cascade):
            with self._building:
                if self._phrases is None or not self._phrases.is_usable_for(cascade):
                    self._phrases = _Phrases(cascade)
        return self._phrases.completions


class _Phrases:
    def __init__(self, cascade: Cascade) -> None:
        index = cascade.retriever.index
        started = time.monotonic()
        self._version = index.version
        self._columns = open_fields(cascade.settings, index.signature)
        self.completions = Completions(catalog_phrases(index, self._columns))
        cost = time.monotonic() - started
        self._good_until = time.monotonic() + KEPT_MULTIPLE * cost

    def is_usable_for(self, cascade: Cascade) -> bool:
        """An earlier index's phrases are, for a while, since every suggestion is checked against today's."""
        index = cascade.retriever.index
        is_fresh = index.version == self._version or time.monotonic() < self._good_until
        return is_fresh and self._columns == open_fields(cascade.settings, index.signature)


def _with_last_word_completed(typed: str, words: VisibleWords, count: int) -> list[Completion]:
    """From all of the catalog's words, whether or not the phrase has been seen."""
    before, space, last = typed.rpartition(" ")
    if len(last) < LEAST_LETTERS_FOR_A_WORD or not last.isascii():
        return []
    return [Completion(before + space + word, 0, ()) for word in words.completions(last)[:count]]
