"""The training table: for each group of a query and a moment, some candidates and their features then.

A logged query makes a group in the first period that saw it and in one later period, with counters from
before the period and labels from its start onwards. Where the numbers of its documents changed, it does so
for each span between changes, with the numbers and the clicks of that span. A judged query makes one group.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import polars as pl

from ltr.features.matrix import FeatureMatrix, compute_features
from ltr.ranking.candidates import Candidates
from ltr.ranking.retriever import Retriever
from ltr.runtime.arrays import Ints, best_first
from ltr.runtime.progress import track
from ltr.training.data.dataset import HELD_OUT, Dataset, stable_hash

# Beside those shown or judged: the close contenders, and a few from further down to show what is hopeless.
CONTENDERS, STRAGGLERS = 20, 6
MAX_CATALOG_SPANS = 8  # a query's busiest; a frequent one would otherwise make a group every day
MAX_NAMED = 1000  # LightGBM's limit is 10,000 rows a group

ROWS = pl.Schema(
    {
        "group": pl.Int64(),
        "key": pl.String(),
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
class _Group:
    period: int
    named: Sequence[str]
    grades: dict[str, float] | None = None
    catalog_span: int = 0
    moment: datetime | None = None  # in the catalog_span; None is now


def build_table(data: Dataset, retriever: Retriever) -> TrainingTable:
    by_query: dict[tuple[str, str], list[_Group]] = {}
    for key, query, group in _groups(data):
        by_query.setdefault((key, query), []).append(group)

    layout = compute_features(retriever.gather(""), data.histories[-1])
    rows: list[tuple[object, ...]] = []
    blocks = [layout.values]
    for (key, query), groups in track(by_query.items(), "Computing features"):
        candidates = retriever.gather(query, [doc_id for group in groups for doc_id in group.named])
        for group in groups:
            indices = _chosen(candidates, group.named, np.random.default_rng(stable_hash(key, data.seed)))
            if len(indices) > 1:
                ids = [candidates.ids[i] for i in indices]
                grades = [(group.grades or {}).get(doc_id, 0.0) for doc_id in ids]
                where = group.period, group.catalog_span, data.fold_of(key)
                rows.append((len(rows), key, query, bool(group.grades), *where, ids, grades))
                then = candidates.as_of(group.moment, data.past)
                blocks.append(compute_features(then, data.histories[group.period]).values[indices])
    frame = pl.DataFrame(rows, ROWS, orient="row").explode("doc_id", "grade").with_row_index("row")
    return TrainingTable(frame, FeatureMatrix(layout.names, layout.trends, np.concatenate(blocks)))


def _groups(data: Dataset) -> Iterator[tuple[str, str, _Group]]:
    periods = data.shown.group_by("key", "catalog_span", "period", maintain_order=True).agg(
        pl.first("query", "timestamp"), pl.col("doc_id").unique(maintain_order=True).head(MAX_NAMED), views=pl.len()
    )
    catalog_spans = periods.group_by("key", "catalog_span", maintain_order=True).agg(
        pl.first("query", "timestamp"), "period", "doc_id", pl.sum("views")
    )
    busiest = pl.struct("views", "catalog_span").rank("ordinal", descending=True).over("key") <= MAX_CATALOG_SPANS
    for key, catalog_span, query, moment, seen_in, shown, _ in catalog_spans.filter(busiest).iter_rows():
        later = [1 + stable_hash(key, data.seed + 1) % (len(seen_in) - 1)] if len(seen_in) > 1 else []
        for i in (0, *later):
            yield key, query, _Group(seen_in[i], shown[i], catalog_span=catalog_span, moment=moment)
    for judged in data.judged:
        best = sorted(judged.grades, key=lambda doc_id: -judged.grades[doc_id])[:MAX_NAMED]
        yield judged.key, judged.text, _Group(HELD_OUT, best, judged.grades)


def _chosen(candidates: Candidates, named: Sequence[str], random: np.random.Generator) -> Ints:
    """Shuffled, since LightGBM breaks ties by row order."""
    order = best_first(candidates.even_blend[: candidates.recalled])
    indices = np.array([candidates.indices[doc_id] for doc_id in named if doc_id in candidates.indices], np.int64)
    stragglers = random.permutation(order[CONTENDERS:])[:STRAGGLERS]
    return random.permutation(np.unique(np.concatenate([indices, order[:CONTENDERS], stragglers])))
