"""Scopes, matches and orders in the query language that OpenSearch and Elasticsearch share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import TypeVar

from ltr.filters import ID, Condition
from ltr.index.cluster.client import Json
from ltr.index.cluster.index_summary import Step
from ltr.index.cluster.layout import Layout, all_of, among, any_of, none_of, worth
from ltr.index.interface import Matches, QueryWord, Scope, Selection
from ltr.index.lexicon import Lexicon
from ltr.text.identifiers import Phrase

MAX_TERMS = 40  # of a long query, those with the highest weight times IDF
# A cluster allows 1,024 clauses in a search, and on an attached index a term takes one for each spelling and field.
# These leave room for a filter's 500 keywords.
MAX_CLAUSES = 400
MAX_TIE_BREAKING_CLAUSES = 100

_Part = TypeVar("_Part")


@dataclass(frozen=True)
class QueryDsl:
    layout: Layout
    lexicon: Lexicon
    steps: Mapping[str, list[Step]]

    def scope(self, scope: Scope) -> Json:
        wanted = [*map(self.layout.phrase, scope.required), *map(self.condition, scope.filter + scope.within)]
        unwanted = [*map(self._excluded, scope.excluded), *map(self.selection, scope.hidden)]
        if scope.only:
            wanted.append(self.selection(scope.only))
        return {"bool": {"filter": wanted, "must_not": unwanted}}

    def _excluded(self, phrase: Phrase) -> Json:
        exceptions = list(map(self.layout.phrase, phrase.unless))
        return {"bool": {"filter": self.layout.phrase(phrase), "must_not": exceptions}}

    def selection(self, selection: Selection) -> Json:
        wanted = list(map(self.condition, selection.filter))
        if selection.ids:
            wanted.append(among(selection.ids))
        return all_of(wanted)

    def bm25(self, weights: Mapping[str, float], clauses: int = MAX_CLAUSES) -> Json:
        def importance(term: str) -> tuple[bool, float]:
            return self.lexicon.number(term) >= 0, weights[term] * self.lexicon.idf(term)

        kept = _fitting(sorted(weights, key=importance)[::-1], self.layout.clauses_of, clauses)
        return any_of([self.layout.term(term, weights[term]) for term in kept])

    def having(self, terms: Sequence[str]) -> Json:
        kept = _fitting(list(dict.fromkeys(terms)), self.layout.clauses_of, MAX_CLAUSES)
        return all_of([self.layout.term(term) for term in kept])

    def coverage(self, parts: Sequence[QueryWord]) -> Json:
        """Scores each document by the weight of the parts that it has."""

        def importance(part: QueryWord) -> tuple[bool, float]:
            return any(all(map(self.lexicon.frequency, each)) for each in part.spellings), part.weight

        def clauses_of(part: QueryWord) -> int:
            return sum(map(self.layout.clauses_of, chain(*part.spellings)))

        kept = _fitting(sorted(parts, key=importance)[::-1], clauses_of, MAX_CLAUSES)
        return any_of([worth(self._word(part), part.weight) for part in kept])

    def _word(self, word: QueryWord) -> Json:
        layout = self.layout
        return any_of(
            [layout.phrase(Phrase(each)) if len(each) > 1 else layout.term(each[0]) for each in word.spellings]
        )

    def matches(self, matches: Matches, best_coverage: float) -> Json:
        least = max(matches.share * best_coverage * (1 - 1e-5), 1e-9)  # the cluster sums in single precision
        covering = {"function_score": {"query": self.coverage(matches.parts), "min_score": least}}
        wanted = [any_of([covering, among(matches.ids)]), *map(self._word, matches.needed)]
        return {"bool": {"filter": wanted, "must_not": list(map(self.layout.term, matches.barred))}}

    def ordered(self, allowed: Json, keys: Sequence[str], weights: Mapping[str, float], *, in_turn: bool) -> Json:
        by_field = [
            {self.layout.sort_field(key.removeprefix("-")): "desc" if key.startswith("-") else "asc"} for key in keys
        ]
        if len(keys) > 1 and not in_turn:
            should = [step for key in keys for step in self._rank_queries(key)]
            sort = ["_score", *by_field]
        else:
            should = [self.bm25(weights, MAX_TIE_BREAKING_CLAUSES)]
            sort = [*by_field, "_score"]
        return {"query": {"bool": {"filter": allowed, "should": should}}, "sort": [*sort, *self.layout.ties]}

    def _rank_queries(self, key: str) -> list[Json]:
        """Scores that add up to about a document's rank in the catalog under `key`, with no script."""
        column = key.removeprefix("-")
        falling = key.startswith("-")
        steps = self.steps[column]
        reached = 0.0
        queries = []
        for step in steps if falling else reversed(steps):
            rank = step.rank if falling else steps[0].rank + steps[-1].rank - step.rank
            if rank > reached:
                passing = self.layout.within(column, (("gte" if falling else "lte", step.value),), None)
                queries.append(worth(passing, rank - reached))
                reached = rank
        return queries

    def condition(self, condition: Condition) -> Json:
        layout = self.layout
        column = condition.column
        if condition.keywords is None:
            ways = [layout.within(column, bounds, condition.zone) for bounds in condition.ranges]
        else:
            ways = [among(condition.keywords) if column == ID else layout.keywords(column, condition.keywords)]
        if condition.blank:
            field = layout.sort_field(column) if condition.keywords is None else layout.facet_field(column)
            ways.append(none_of({"exists": {"field": field}}))
        met = ways[0] if len(ways) == 1 else any_of(ways)
        return none_of(met) if condition.negated else met


def _fitting(parts: Sequence[_Part], clauses_of: Callable[[_Part], int], clauses: int) -> Sequence[_Part]:
    """As many of the first as there is room for, and at least one."""
    count = sum(total <= clauses for total in accumulate(map(clauses_of, parts[:MAX_TERMS])))
    return parts[: max(count, 1)]
