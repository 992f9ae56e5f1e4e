"""The request's declared attributes, and what visitors who shared them liked more than others did."""

from collections.abc import Iterator

import numpy as np

from ltr.features.counters import keyword_values
from ltr.features.history import History, Tally
from ltr.features.registry import RISING, Column, Description, context_feature
from ltr.ranking.candidates import Candidates
from ltr.runtime.arrays import Floats, sums_by
from ltr.text.query import query_key

PRIOR_CLICKS = 5  # added to both sides of a lift, so that a handful of clicks moves it little


@context_feature(
    about={
        "context.{}": Description("visitor", "The request has {}", "请求带有 {}"),
    }
)
def attributes(candidates: Candidates, history: History) -> Iterator[Column]:
    """A feature for each value, such as `context.device=phone`. For a request with another value it is unknown."""
    for name, value in sorted(candidates.context.attributes.items()):
        yield Column(f"context.{name}={value}", 1.0)


@context_feature(
    about={
        "lift.{}.{}": Description("visitor", "Visitors with this {} favour its {}", "该 {} 的访客偏好其 {}"),
        "lift.{}": Description("visitor", "Visitors with this {} favour it", "该 {} 的访客偏好此文档"),
        "query_lift.{}": Description(
            "visitor", "Visitors with this {} favour it for this query", "该 {} 的访客在此查询下偏好此文档"
        ),
    }
)
def attribute_lifts(candidates: Candidates, history: History) -> Iterator[Column]:
    """The keys are those of `count_by_context`."""
    record = history.context_clicks
    if record is None or not candidates.context.attributes:
        return
    key = query_key(candidates.typed)
    keywords = {
        column: _Values(values.to_list()) for column, values in keyword_values(candidates.index, candidates.ids).items()
    }
    for name, value in sorted(candidates.context.attributes.items()):
        segment = f"{name}={value}"
        yield Column(f"lift.{name}", _lift(record.read(segment, None, candidates.ids).own), RISING)
        yield Column(f"query_lift.{name}", _lift(record.read(f"{segment}\n{key}", None, candidates.ids).own), RISING)
        for column, values in keywords.items():
            tally = record.read(f"{segment}\t{column}", None, values.distinct).own
            yield Column(f"lift.{name}.{column}", values.mean_by_document(_lift(tally)), RISING)


class _Values:
    """One keyword column of the candidates."""

    def __init__(self, lists: list[list[str]]) -> None:
        numbers: dict[str, int] = {}
        self._numbers = np.array(
            [numbers.setdefault(value, len(numbers)) for each in lists for value in each], np.int64
        )
        self._sizes = np.array(list(map(len, lists)), np.int64)
        self.distinct = list(numbers)

    def mean_by_document(self, of_distinct: Floats) -> Floats:
        documents = np.repeat(np.arange(len(self._sizes)), self._sizes)
        return sums_by(documents, of_distinct[self._numbers], len(self._sizes)) / np.maximum(self._sizes, 1)


def _lift(tally: Tally) -> Floats:
    """The logarithm of clicks over expected clicks: 0 where these visitors are like the rest, or nothing is known."""
    lift: Floats = np.log((tally.hits + PRIOR_CLICKS) / (tally.expected_clicks + PRIOR_CLICKS))
    return lift
