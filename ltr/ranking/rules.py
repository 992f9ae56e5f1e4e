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

        def touched(rule: Rule, selection: Selection) -> Flags:
            chosen = candidates.index.admit(candidates.ids, Scope(only=selection))
            for doc_id in chosen:
                moved_by.setdefault(doc_id, []).append(rule.label)
            return np.isin(candidates.ids, chosen)

        boosts = [
            touched(rule, selection) * rule.strength * (_percentiles(candidates, rule.by) if rule.by else 1)
            for rule, selection in self._in_force("boost", candidates.typed)
        ]
        buried = np.any([touched(*each) for each in self._in_force("bury", candidates.typed)], axis=0)
        buried = np.broadcast_to(buried, len(candidates))
        if len(order) and (boosts or buried.any()):
            ranked = scores[order]
            scores = scores + np.clip(sum(boosts), -1, 1) * MAX_BOOST * (ranked[0] - np.median(ranked))
            scores = protect_exact_matches(candidates, scores - buried * (2 * np.ptp(ranked) + 1))
            order = order[best_first(scores[order])]

        ids, ranked_scores = [candidates.ids[i] for i in order], scores[order].tolist()
        pinned = []
        for rule, selection in self._in_force("pin", candidates.typed):
            named = [doc_id for doc_id in rule.ids if add_pins or doc_id in ids] if rule.ids else ids
            chosen = candidates.index.admit(named, replace(candidates.scope, only=selection))
            for doc_id in chosen if rule.ids else chosen[: rule.most]:
                moved_by.setdefault(doc_id, []).append(rule.label)
                pinned.append(doc_id)
        top = max(ranked_scores, default=0)
        listed = {doc_id: top + len(pinned) - i for i, doc_id in enumerate(dict.fromkeys(pinned))}
        listed |= {doc_id: score for doc_id, score in zip(ids, ranked_scores, strict=True) if doc_id not in listed}
        at_the_end = [doc_id not in pinned and bool(buried[candidates.indices[doc_id]]) for doc_id in reversed(listed)]
        return Ruled(list(listed), list(listed.values()), [*at_the_end, False].index(False), moved_by)

    def _in_force(self, action: str, typed: str) -> list[tuple[Rule, Selection]]:
        rules = [each for each in self._rules if each[0].action == action]
        key = query_key(typed) if rules else ""
        return [(rule, selection) for rule, selection, queries in rules if not queries or key in queries]


def _percentiles(candidates: Candidates, key: str) -> Floats:
    """From 0 to 1 among the candidates, so that no outlier can buy more than the bound. A blank gets 0."""
    values = candidates.measures[:, candidates.signature.measures.index(key.removeprefix("-"))]
    ranks = pl.Series(values, nan_to_null=True).rank(descending=key.startswith("-"))
    return safe_divide(ranks.fill_null(1).to_numpy() - 1.0, float(ranks.count() - 1))
