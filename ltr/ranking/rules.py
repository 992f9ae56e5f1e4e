"""Business rules, applied after the model has had its say."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from ltr.errors import RequestError
from ltr.filters import parse_filter
from ltr.index.interface import Scope, Selection
from ltr.index.signature import Signature
from ltr.ranking.candidates import Candidates
from ltr.ranking.exact import protect_exact_matches
from ltr.runtime.arrays import Flags, Floats, Ints, best_first, safe_divide
from ltr.settings import Rule
from ltr.text.query import query_key

# All boosts together move a score by at most this share of the gap from the best candidate to the middle one.
MAX_BOOST = 0.25


@dataclass(frozen=True)
class Ruled:
    ids: list[str]
    scores: list[float]
    buried: int  # how many at the end
    rules: dict[str, list[str]]  # those that touched each id


class Rules:
    def __init__(self, rules: Sequence[Rule], zone: ZoneInfo, signature: Signature) -> None:
        self._rules: list[tuple[Rule, Selection, set[str]]] = []
        self.problems: list[str] = []
        for rule in rules:
            try:  # under the index's roles, so that a rule holds while new settings await `ltr index`
                selection = Selection(parse_filter(rule.where, signature.columns, zone), tuple(rule.ids))
                if rule.by and rule.by.removeprefix("-") not in signature.measures:
                    raise RequestError(rule.by, "is not in the index")
            except RequestError:
                self.problems.append(f"the rule {rule.label!r} is off until `ltr index` has run")
                continue
            self._rules.append((rule, selection, set(map(query_key, rule.queries))))

    def __bool__(self) -> bool:
        return bool(self._rules)

    def selections(self, action: str, typed: str) -> tuple[Selection, ...]:
        return tuple(selection for _, selection in self._in_force(action, typed))

    def apply(self, candidates: Candidates, scores: Floats, order: Ints, *, add_pins: bool) -> Ruled:
        """`order` is the ranked candidates. A pinned document that was not recalled is fetched only if `add_pins`."""
        moved_by: dict[str, list[str]] = {}
        boosts = []
        for rule, selection in self._in_force("boost", candidates.typed):
            size = _percentiles(candidates, rule.by) if rule.by else 1
            boosts.append(_touched(candidates, rule, selection, moved_by) * rule.strength * size)
        buried = np.zeros(len(candidates), bool)
        for rule, selection in self._in_force("bury", candidates.typed):
            buried |= _touched(candidates, rule, selection, moved_by)
        if len(order) and (boosts or buried.any()):
            ranked = scores[order]
            scores = scores + np.clip(sum(boosts), -1, 1) * MAX_BOOST * (ranked[0] - np.median(ranked))
            below_all = 2 * np.ptp(ranked) + 1
            scores = protect_exact_matches(candidates, scores - buried * below_all)
            order = order[best_first(scores[order])]

        ids = [candidates.ids[row] for row in order]
        ranked_scores = scores[order].tolist()
        pinned = []
        for rule, selection in self._in_force("pin", candidates.typed):
            for doc_id in _pinned_by(rule, selection, candidates, ids, add_pins=add_pins):
                moved_by.setdefault(doc_id, []).append(rule.label)
                pinned.append(doc_id)
        top = max(ranked_scores, default=0)
        listed = {doc_id: top + len(pinned) - place for place, doc_id in enumerate(dict.fromkeys(pinned))}
        listed |= {doc_id: score for doc_id, score in zip(ids, ranked_scores, strict=True) if doc_id not in listed}
        buried_at_the_end = 0
        for doc_id in reversed(listed):
            if doc_id in pinned or not buried[candidates.indices[doc_id]]:
                break
            buried_at_the_end += 1
        return Ruled(ids=list(listed), scores=list(listed.values()), buried=buried_at_the_end, rules=moved_by)

    def _in_force(self, action: str, typed: str) -> list[tuple[Rule, Selection]]:
        rules = [each for each in self._rules if each[0].action == action]
        key = query_key(typed) if rules else ""
        return [(rule, selection) for rule, selection, queries in rules if not queries or key in queries]


def _touched(candidates: Candidates, rule: Rule, selection: Selection, moved_by: dict[str, list[str]]) -> Flags:
    """The candidates that the rule selects, each of which gets its label in `moved_by`."""
    chosen = candidates.index.admit(candidates.ids, Scope(only=selection))
    for doc_id in chosen:
        moved_by.setdefault(doc_id, []).append(rule.label)
    return np.isin(candidates.ids, chosen)


def _pinned_by(
    rule: Rule, selection: Selection, candidates: Candidates, ranked: list[str], *, add_pins: bool
) -> list[str]:
    scope = replace(candidates.scope, only=selection)
    if not rule.ids:
        return candidates.index.admit(ranked, scope)[: rule.most]
    return candidates.index.admit([doc_id for doc_id in rule.ids if add_pins or doc_id in ranked], scope)


def _percentiles(candidates: Candidates, key: str) -> Floats:
    """From 0 to 1 among the candidates, so that no outlier can buy more than the bound. A blank gets 0."""
    values = candidates.measures[:, candidates.signature.measures.index(key.removeprefix("-"))]
    ranks = pl.Series(values, nan_to_null=True).rank(descending=key.startswith("-"))
    return safe_divide(ranks.fill_null(1).to_numpy() - 1.0, float(ranks.count() - 1))
