"""Counting a request's matches: in all, by each keyword and category, and in buckets of numbers and dates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ltr.filters import parse_filter
from ltr.index.interface import Counts, Extent, Index, Matches, Scope
from ltr.ranking.buckets import date_buckets, day_of, number_buckets
from ltr.ranking.messages import FacetStats, FacetValue, SearchRequest
from ltr.settings import Settings
from ltr.text.categories import ancestors_of, with_ancestors


@dataclass(frozen=True)
class Counted:
    total: int
    matching: set[str]  # of the page
    facets: dict[str, list[FacetValue]]
    stats: dict[str, FacetStats]


def count_matches(
    request: SearchRequest, index: Index, matches: Matches | None, scope: Scope, page: list[str], settings: Settings
) -> Counted:
    counter = _Counter(index, matches, settings)
    counts = counter.count(scope, request.facets, page)
    loosened = [name for name in request.facets if request.multi_select and name in (request.filters or ())]
    facets = counter.facets(counts, scope, [name for name in request.facets if name not in loosened])
    extents = dict(counts.extents)
    for name in loosened:
        others = replace(scope, filter=tuple(condition for condition in scope.filter if condition.column != name))
        wider = counter.count(others, [name], [])
        if name in wider.facets:
            wider.facets[name] += _chosen_beyond(wider.facets[name], counts.facets[name], name, scope)
        facets |= counter.facets(wider, others, [name])
        extents |= wider.extents
    stats = {name: counter.stats(name, extent) for name, extent in extents.items() if extent}
    return Counted(counts.total, counts.matching, {name: facets[name] for name in request.facets}, stats)


@dataclass(frozen=True)
class _Counter:
    index: Index
    matches: Matches | None
    settings: Settings

    def count(self, scope: Scope, names: Sequence[str], page: list[str]) -> Counts:
        return self.index.count(self.matches, scope, names, self.settings.api.facet_values, page)

    def facets(self, counts: Counts, scope: Scope, names: Sequence[str]) -> dict[str, list[FacetValue]]:
        facets = {name: [_keyword(*each) for each in counts.facets.get(name, ())] for name in names}
        roles = self.index.signature.columns
        zone = self.settings.catalog.timezone
        buckets = [
            (name, bucket)
            for name in facets
            if (extent := counts.extents.get(name))
            for bucket in (date_buckets(extent) if roles[name] == "date" else number_buckets(extent))
        ]
        # Each is counted by its own filter, so that choosing it finds just that many.
        ranges = [parse_filter({name: bucket.range}, roles, zone)[0] for name, bucket in buckets]
        sizes = self.index.range_counts(self.matches, scope, ranges) if ranges else []
        for (name, bucket), size in zip(buckets, sizes, strict=True):
            if size:
                facets[name].append(FacetValue(value=bucket.label, count=size, range=bucket.range))
        return facets

    def stats(self, name: str, extent: Extent) -> FacetStats:
        least, greatest = extent
        if self.index.signature.columns[name] == "date":
            zone = self.settings.catalog.timezone
            return FacetStats(min=str(day_of(least, zone)), max=str(day_of(greatest, zone)))
        return FacetStats(min=least, max=greatest)


def _keyword(value: str, count: int) -> FacetValue:
    return FacetValue(value=value, count=count, parent=next(reversed(ancestors_of(value)), None))


def _chosen_beyond(
    listed: list[tuple[str, int]], filtered: list[tuple[str, int]], name: str, scope: Scope
) -> list[tuple[str, int]]:
    """A ticked value, and the categories under it, are listed even if they are not among the commonest."""
    chosen = {key for each in scope.filter if each.column == name and not each.negated for key in each.keywords or ()}
    known = {value.lower() for value, _ in listed}
    under = [(value, count) for value, count in filtered if not chosen.isdisjoint(with_ancestors([value.lower()]))]
    return [(value, count) for value, count in under if value.lower() not in known]
