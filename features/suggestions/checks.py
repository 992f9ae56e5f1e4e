"""Which completions may be suggested to a caller: those that find something, and give away no hidden document."""

import threading
from collections.abc import Sequence
from dataclasses import replace

from cachetools import TTLCache

from ltr.features.choices import CLICKS
from ltr.features.suggestions.completions import Completion
from ltr.index.interface import Index, Scope
from ltr.ranking.cascade import Cascade
from ltr.ranking.legs.leg import IdList, ScopedQuery
from ltr.text.query import Query

KEPT_VERDICTS = 50_000
KEPT_SECONDS = 600


class SuggestionChecker:
    """For one cascade. No search is run: a text passes if a document has all its words, or clicks recall one."""

    def __init__(self, cascade: Cascade) -> None:
        self.cascade = cascade
        seconds = min(cascade.retriever.index.fresh_seconds, KEPT_SECONDS)
        self._verdicts: TTLCache[tuple[str, tuple[str, ...], Scope], bool] = TTLCache(KEPT_VERDICTS, seconds)
        self._caching = threading.Lock()

    def passing(self, completions: Sequence[Completion], scope: Scope, index: Index) -> list[Completion]:
        # One text may come both from the catalog and from searches, and only one's documents be visible.
        keys = [(each.text, tuple(each.doc_ids), scope) for each in completions]
        with self._caching:
            verdicts = list(map(self._verdicts.get, keys))
        if unknown := [number for number, verdict in enumerate(verdicts) if verdict is None]:
            judged = self._judge([completions[number] for number in unknown], scope, index)
            for number, verdict in zip(unknown, judged, strict=True):
                verdicts[number] = verdict
            if scope.is_small and not index.shortfalls:
                with self._caching:
                    self._verdicts.update((keys[number], bool(verdicts[number])) for number in unknown)
        return [each for each, verdict in zip(completions, verdicts, strict=True) if verdict]

    def _judge(self, completions: list[Completion], scope: Scope, index: Index) -> list[bool]:
        """Together, so that a cluster answers in a round trip or two."""
        retriever = self.cascade.retriever
        visible = set(index.admit(list({doc_id for each in completions for doc_id in each.doc_ids}), scope))
        queries = [retriever.parse(each.text, scope, index) for each in completions]
        with_all_words = index.joint_frequencies([query.sequence or ("",) for query in queries], scope)
        verdicts = []
        for completion, query, count in zip(completions, queries, with_all_words, strict=True):
            own_scope = replace(scope, hidden=self.cascade.rules.in_force(completion.text).hidden)
            if (
                (completion.doc_ids and visible.isdisjoint(completion.doc_ids))
                or query.corrected
                or query.required
                or query.excluded
                or query.price
                or not query.sequence
            ):
                verdicts.append(False)
            elif count and own_scope != scope:
                verdicts.append(bool(index.joint_frequencies([query.sequence], own_scope)[0]))
            else:
                verdicts.append(bool(count) or self._is_found_by_clicks(completion, query, own_scope, index))
        return verdicts

    def _is_found_by_clicks(self, completion: Completion, query: Query, scope: Scope, index: Index) -> bool:
        """Not for a tenant's key, since other tenants' visitors may have typed it."""
        retriever = self.cascade.retriever
        leg = retriever.legs.get(CLICKS)
        if leg is None or scope.within or not completion.doc_ids:
            return False
        if retriever.words_in(scope, index).hidden_among(query.sequence):
            return False
        found = leg.search(ScopedQuery(completion.text, query, None, scope))
        return isinstance(found, IdList) and bool(index.admit(found.ids, scope))
