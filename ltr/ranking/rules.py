"""Business rules, applied after the model has had its say."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import lru_cache, partial
from itertools import compress
from typing import NamedTuple, Self
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from ltr.catalog.cells import comma_list, is_split_by_commas
from ltr.errors import RequestError
from ltr.filters import Condition, Filter, parse_filter
from ltr.index.interface import Selection, Selections
from ltr.index.signature import Signature
from ltr.ranking.candidates import Candidates
from ltr.ranking.exact import protect_exact_matches
from ltr.ranking.selecting import Selector
from ltr.runtime.arrays import Flags, Floats, Ints, best_first, safe_divide
from ltr.settings import Rule
from ltr.text.analyzer import phrase_of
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
    page: Filter  # the conditions that a request must have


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
    def of(cls, every: Sequence[_Parsed]) -> Self:
        def doing(action: str) -> list[_Parsed]:
            return [each for each in every if each.rule.action == action]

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
                page = parse_filter(rule.page, signature.columns, zone)
                if rule.by and rule.by.removeprefix("-") not in signature.measures:
                    raise RequestError(rule.by, "is not in the index")
            except RequestError:
                self.problems.append(f"the rule {rule.label!r} is off until `ltr index` has run")
                continue
            parsed += [_Parsed(rule, each, page) for each in (selection, *_by_each_tag(selection))]
        self._zone = zone
        self._parsed = parsed
        self._by_key: dict[str, list[int]] = {}  # the numbers of the rules that hold for some queries only
        for number, each in enumerate(parsed):
            for query in each.rule.queries or ([""] if each.page else []):
                self._by_key.setdefault(_rule_key(query), []).append(number)
        self._last_days = sorted({each.rule.until for each in parsed if each.rule.until})
        self._chosen = lru_cache(KEPT_QUERIES)(partial(_chosen, parsed, self._last_days))

    def __bool__(self) -> bool:
        return bool(self._parsed)

    def in_force(self, typed: str, corrected: str | None = None, filters: Filter = ()) -> RulesInForce:
        named: set[int] = set()
        if self._by_key:
            keys = {_rule_key(typed), _rule_key(corrected or typed), query_key(f'"{typed.strip()}"')}
            named = {number for key in keys for number in self._by_key.get(key, ())}
            named = {number for number in named if all(each in filters for each in self._parsed[number].page)}
        ended = bisect_left(self._last_days, datetime.now(self._zone).date()) if self._last_days else 0
        return self._chosen(frozenset(named), ended)

    def for_candidates(self, candidates: Candidates) -> RulesInForce:
        return self.in_force(candidates.typed, candidates.query.corrected, candidates.scope.filter)

    def apply(self, candidates: Candidates, scores: Floats, order: Ints, *, add_pins: bool, explain: bool) -> Ruled:
        """`order` is the ranked candidates. A pinned document that was not recalled is fetched only if `add_pins`."""
        rules = self.for_candidates(candidates)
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
        pinned: dict[str, int] = {}  # with each one's position
        for rule, selection, _ in rules.pins:
            for doc_id in _pinned_by(rule, selection, candidates, order, add_pins=add_pins):
                moved_by.setdefault(doc_id, []).append(rule.label)
                pinned.setdefault(doc_id, rule.position)
        listed = dict(zip(ids, ranked_scores, strict=True))
        if pinned:
            listed = _with_pins(listed, pinned, {candidates.ids[row] for row in np.flatnonzero(buried)})
        buried_at_the_end = 0
        for doc_id in reversed(listed):
            if doc_id in pinned or not buried[candidates.indices[doc_id]]:
                break
            buried_at_the_end += 1
        return Ruled(ids=list(listed), scores=list(listed.values()), buried=buried_at_the_end, rules=moved_by)


def _rule_key(query: str) -> str:
    """`Kettles` is `kettle`, unless it is in quotes. A word that is ruled out is not one that is asked for."""
    key = query_key(query)
    if key.startswith('"') and key.endswith('"'):
        return key
    ruled_out = [f"-{term}" for word in key.split() if word.startswith("-") for term in phrase_of(word)]
    return " ".join([*phrase_of(key), *ruled_out]) or key


def _by_each_tag(selection: Selection) -> Iterator[Selection]:
    """A rule that names a cell as the catalog writes it, `sale, recalled`, holds for what has each of those tags."""
    for condition in selection.filter:
        if is_split_by_commas(condition.column) and not condition.negated:
            others = tuple(each for each in selection.filter if each is not condition)
            for tags in map(comma_list, condition.keywords or ()):
                if len(tags) > 1:
                    each_tag = tuple(Condition(condition.column, (tag,)) for tag in tags)
                    yield replace(selection, filter=others + each_tag)


def _chosen(every: Sequence[_Parsed], last_days: list[date], named: frozenset[int], ended: int) -> RulesInForce:
    """The rules for all requests and those `named`, but for any whose last day is among the first `ended`."""
    wanted = [each for number, each in enumerate(every) if number in named or not (each.rule.queries or each.page)]
    return RulesInForce.of([each for each in wanted if each.rule.until not in last_days[:ended]])


def _with_pins(scores: dict[str, float], pinned: dict[str, int], buried: set[str]) -> dict[str, float]:
    """Pins that ask for one position follow each other from there. Scores go on falling from first to last."""
    ranked = [(doc_id, score) for doc_id, score in scores.items() if doc_id not in pinned]
    unburied = sum(doc_id not in buried for doc_id, _ in ranked)
    top = max(scores.values(), default=0)
    place = -1
    for count, doc_id in enumerate(sorted(pinned, key=pinned.__getitem__)):
        place = max(min(pinned[doc_id] - 1, unburied + count), place + 1)
        leads = place == count
        ranked.insert(place, (doc_id, top + len(pinned) - count if leads else ranked[place - 1][1]))
    return dict(ranked)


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
