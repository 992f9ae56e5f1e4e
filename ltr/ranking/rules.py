"""Business rules, applied after the model has had its say."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import compress
from typing import NamedTuple, Self
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from ltr.errors import RequestError
from ltr.filters import parse_filter
from ltr.index.interface import Selection, Selections
from ltr.index.signature import Signature
from ltr.ranking.candidates import Candidates
from ltr.ranking.exact import protect_exact_matches
from ltr.ranking.selecting import Selector
from ltr.runtime.arrays import Flags, Floats, Ints, best_first, safe_divide
from ltr.settings import Rule
from ltr.text.query import query_key

# All boosts together move a score by at most this share of the gap from the best candidate to the middle one.
MAX_BOOST = 0.25
KEPT_QUERIES = 256  # of those that have rules of their own


@dataclass(frozen=True)
class Ruled:
    ids: list[str]
    scores: list[float]
    buried: int  # how many at the end
    rules: dict[str, list[str]]  # those that touched each id


class _Parsed(NamedTuple):
    rule: Rule
    selection: Selection
    keys: frozenset[str]  # of its queries


@dataclass(frozen=True)
class RulesInForce:
    """For one query."""

    hidden: Selections
    buried: Selections
    pins: list[_Parsed]
    labels: list[str]  # of the boosts and burials, in the order of the fields below
    selector: Selector
    strengths: dict[str, Floats]  # under each boost's `by`; 0 for the other rules
    buries: Flags

    @classmethod
    def of(cls, every: Sequence[_Parsed], key: str) -> Self:
        def doing(action: str) -> list[_Parsed]:
            return [each for each in every if each.rule.action == action and (not each.keys or key in each.keys)]

        boosts = doing("boost")
        moving = [each.rule for each in boosts + doing("bury")]
        strengths = {
            by: np.array([rule.strength * (rule.action == "boost" and rule.by == by) for rule in moving], np.float32)
            for by in {each.rule.by for each in boosts}
        }
        return cls(
            hidden=Selections.of(each.selection for each in doing("hide")),
            buried=Selections.of(each.selection for each in doing("bury")),
            pins=doing("pin"),
            labels=[rule.label for rule in moving],
            selector=Selector([each.selection for each in boosts + doing("bury")]),
            strengths=strengths,
            buries=np.array([rule.action == "bury" for rule in moving], bool),
        )


class Rules:
    def __init__(self, rules: Sequence[Rule], zone: ZoneInfo, signature: Signature) -> None:
        parsed = []
        self.problems: list[str] = []
        for rule in rules:
            try:  # under the index's roles, so that a rule holds while new settings await `ltr index`
                selection = Selection(parse_filter(rule.where, signature.columns, zone), tuple(rule.ids))
                if rule.by and rule.by.removeprefix("-") not in signature.measures:
                    raise RequestError(rule.by, "is not in the index")
            except RequestError:
                self.problems.append(f"the rule {rule.label!r} is off until `ltr index` has run")
                continue
            parsed.append(_Parsed(rule, selection, frozenset(map(query_key, rule.queries))))
        self._count = len(parsed)
        self._keys = {key for each in parsed for key in each.keys}
        self._general = RulesInForce.of([each for each in parsed if not each.keys], "")
        self._for_key = lru_cache(KEPT_QUERIES)(partial(RulesInForce.of, parsed))

    def __bool__(self) -> bool:
        return bool(self._count)

    def in_force(self, typed: str) -> RulesInForce:
        key = query_key(typed) if self._keys else ""
        return self._for_key(key) if key in self._keys else self._general

    def apply(self, candidates: Candidates, scores: Floats, order: Ints, *, add_pins: bool, explain: bool) -> Ruled:
        """`order` is the ranked candidates. A pinned document that was not recalled is fetched only if `add_pins`."""
        rules = self.in_force(candidates.typed)
        selected = rules.selector.selected(candidates.ids, candidates.measures, candidates.index)
        buried = np.asarray(selected[rules.buries].any(axis=0))
        if len(order) and (rules.strengths or buried.any()):
            ranked = scores[order]
            boost = sum(each @ selected * _percentiles(candidates, by) for by, each in rules.strengths.items())
            scores = scores + np.clip(boost, -1, 1) * MAX_BOOST * (ranked[0] - np.median(ranked))
            below_all = 2 * np.ptp(ranked) + 1
            scores = protect_exact_matches(candidates, scores - buried * below_all)
            order = order[best_first(scores[order])]
        moved_by: dict[str, list[str]] = {}
        if explain:
            touched = np.flatnonzero(selected.any(axis=0))
            moved_by = {candidates.ids[row]: list(compress(rules.labels, selected[:, row])) for row in touched}

        ids = [candidates.ids[row] for row in order]
        ranked_scores = scores[order].tolist()
        pinned = []
        for rule, selection, _ in rules.pins:
            for doc_id in _pinned_by(rule, selection, candidates, order, add_pins=add_pins):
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


def _pinned_by(rule: Rule, selection: Selection, candidates: Candidates, order: Ints, *, add_pins: bool) -> list[str]:
    ranked = [candidates.ids[row] for row in order]
    if rule.ids:
        named = [doc_id for doc_id in rule.ids if add_pins or doc_id in ranked]
        scope = replace(candidates.scope, only=Selection(selection.filter)) if selection.filter else candidates.scope
        return candidates.index.admit(named, scope)
    (selected,) = Selector([selection]).selected(ranked, candidates.measures[order], candidates.index)
    return list(compress(ranked, selected))[: rule.most]


def _percentiles(candidates: Candidates, key: str) -> Floats:
    """From 0 to 1 among the candidates, so that no outlier can buy more than the bound. A blank gets 0."""
    if not key:
        return np.ones(len(candidates))
    values = candidates.measures[:, candidates.signature.measures.index(key.removeprefix("-"))]
    ranks = pl.Series(values, nan_to_null=True).rank(descending=key.startswith("-"))
    return safe_divide(ranks.fill_null(1).to_numpy() - 1.0, float(ranks.count() - 1))
