"""The training table: for each group of a request and a moment, some candidates and their features then.

A logged query makes a group in the first period that saw it and in one later period, with counters from before the
period and labels from its start onwards. It does so for each set of filters that it came with and, where the numbers of
its documents changed, for each span between changes. A judged query makes one group.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np
import polars as pl

from ltr.errors import InputError
from ltr.features.matrix import FeatureMatrix, compute_features
from ltr.ranking.candidates import Candidates
from ltr.runtime.arrays import Ints, best_first
from ltr.runtime.progress import track
from ltr.training.data.click_log import HELD_OUT
from ltr.training.data.dataset import Dataset
from ltr.training.data.replay import LoggedRequest, replay
from ltr.training.data.splits import Purpose

CONTENDERS = 20  # the blend's best, beside those shown or judged
STRAGGLERS = 6  # from further down, to show what is hopeless
MAX_CATALOG_SPANS = 8  # a query's busiest; a frequent one would otherwise make a group every day
MAX_NAMED = 1000  # LightGBM's limit is 10,000 rows a group

ROWS = pl.Schema(
    {
        "group": pl.Int64(),
        "key": pl.String(),
        "scoped_key": pl.String(),
        "query": pl.String(),
        "judged": pl.Boolean(),  # otherwise its labels come from clicks
        "period": pl.Int64(),
        "catalog_span": pl.Int64(),
        "fold": pl.Int64(),
        "doc_id": pl.List(pl.String),
        "grade": pl.List(pl.Float64),
    }
)


@dataclass(frozen=True)
class TrainingTable:
    rows: pl.DataFrame  # ROWS with one document a row, numbered by `row`
    features: FeatureMatrix


@dataclass(frozen=True)
class _Query:
    key: str
    scoped_key: str
    text: str
    scope: str | None = None


@dataclass(frozen=True)
class _Group:
    period: int
    named: Sequence[str]  # shown, or judged
    grades: dict[str, float] | None = None
    catalog_span: int = 0
    moment: datetime | None = None  # in that span; None is now


def build_table(data: Dataset) -> TrainingTable:
    by_query: dict[_Query, list[_Group]] = {}
    for query, group in _groups(data):
        by_query.setdefault(query, []).append(group)

    histories = data.searches.histories
    layout = compute_features(data.cascade.retriever.gather(""), histories[-1], "general", data.features)
    if len(set(layout.names)) < len(layout.names):
        twice = next(name for name in layout.names if layout.names.count(name) > 1)
        raise InputError(f"Two features are called {twice}. Rename the one in training.feature_modules.")
    rows: list[dict[str, object]] = []
    blocks = [layout.values]
    for query, groups in track(by_query.items(), "Computing features"):
        named = [doc_id for group in groups for doc_id in group.named]
        candidates = replay(data.cascade, LoggedRequest(query.text, query.scope, shown=named), data.past)
        for group in groups:
            random = np.random.default_rng(data.splits.draw(query.key, Purpose.GATE))
            indices = _chosen(candidates, group.named, random)
            if len(indices) < 2:
                continue
            ids = [candidates.ids[i] for i in indices]
            rows.append(
                {
                    "group": len(rows),
                    "key": query.key,
                    "scoped_key": query.scoped_key,
                    "query": query.text,
                    "judged": bool(group.grades),
                    "period": group.period,
                    "catalog_span": group.catalog_span,
                    "fold": data.splits.gate_fold(query.key),
                    "doc_id": ids,
                    "grade": [(group.grades or {}).get(doc_id, 0.0) for doc_id in ids],
                }
            )
            then = candidates.as_of(group.moment, data.past)
            matrix = compute_features(then, histories[group.period], "general", data.features)
            blocks.append(matrix.select(layout.names)[indices])
    frame = pl.DataFrame(rows, ROWS).explode("doc_id", "grade").with_row_index("row")
    return TrainingTable(frame, replace(layout, values=np.concatenate(blocks)))


def _groups(data: Dataset) -> Iterator[tuple[_Query, _Group]]:
    about = pl.first("key", "query", "scope", "timestamp")
    periods = data.searches.shown.group_by("scoped_key", "catalog_span", "period", maintain_order=True).agg(
        about, pl.col("doc_id").unique(maintain_order=True).head(MAX_NAMED), views=pl.len()
    )
    spans = periods.group_by("scoped_key", "catalog_span", maintain_order=True).agg(
        about, "period", "doc_id", pl.sum("views")
    )
    busiest = pl.struct("views", "catalog_span").rank("ordinal", descending=True).over("scoped_key")
    for span in spans.filter(busiest <= MAX_CATALOG_SPANS).iter_rows(named=True):
        query = _Query(span["key"], span["scoped_key"], span["query"], span["scope"])
        chosen = [0]
        if later_periods := len(span["period"]) - 1:
            chosen.append(1 + data.splits.draw(query.key, Purpose.LATER_PERIOD) % later_periods)
        for i in chosen:
            yield query, _Group(span["period"][i], span["doc_id"][i], None, span["catalog_span"], span["timestamp"])
    for judged in data.judgments.to_learn:
        best = sorted(judged.grades, key=lambda doc_id: -judged.grades[doc_id])[:MAX_NAMED]
        yield _Query(judged.key, judged.key, judged.text), _Group(HELD_OUT, best, judged.grades)


def _chosen(candidates: Candidates, named: Sequence[str], random: np.random.Generator) -> Ints:
    """Shuffled, since LightGBM breaks ties by row order."""
    order = best_first(candidates.even_blend[: candidates.recalled])
    indices = np.array([candidates.indices[doc_id] for doc_id in named if doc_id in candidates.indices], np.int64)
    stragglers = random.permutation(order[CONTENDERS:])[:STRAGGLERS]
    return random.permutation(np.unique(np.concatenate([indices, order[:CONTENDERS], stragglers])))
