"""The training table: for each group of a query and a moment, some candidates and their features then.

A logged query makes a group in the first period that saw it and in one later period, with counters from
before the period and labels from its start onwards. A judged query makes one group.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from ltr.arrays import Ints, best_first
from ltr.features.matrix import FeatureMatrix, compute_features
from ltr.progress import track
from ltr.ranking.candidates import Candidates
from ltr.ranking.retriever import Retriever
from ltr.training.dataset import HELD_OUT, Dataset, stable_hash

# Beside those shown or judged: the close contenders, and a few from further down to show what is hopeless.
CONTENDERS, STRAGGLERS = 20, 6
MAX_NAMED = 1000  # LightGBM's limit is 10,000 rows a group

ROWS = pl.Schema(
    {
        "group": pl.Int64(),
        "key": pl.String(),
        "query": pl.String(),
        "judged": pl.Boolean(),  # otherwise its labels come from clicks
        "period": pl.Int64(),
        "fold": pl.Int64(),
        "doc_id": pl.List(pl.String),
        "grade": pl.List(pl.Float64),
    }
)


@dataclass(frozen=True)
class Table:
    rows: pl.DataFrame  # ROWS with one document a row, numbered by `row`
    features: FeatureMatrix


@dataclass(frozen=True)
class _Group:
    period: int
    named: Sequence[str]
    grades: dict[str, float] | None = None


def build_table(data: Dataset, retriever: Retriever) -> Table:
    by_query: dict[tuple[str, str], list[_Group]] = {}
    for key, query, group in _groups(data):
        by_query.setdefault((key, query), []).append(group)

    layout = compute_features(retriever.gather(""), data.histories[-1])
    rows: list[tuple[object, ...]] = []
    blocks = [layout.values]
    for (key, query), groups in track(by_query.items(), "Computing features"):
        candidates = retriever.gather(query, [doc_id for group in groups for doc_id in group.named])
        for group in groups:
            places = _chosen(candidates, group.named, np.random.default_rng(stable_hash(key, data.seed)))
            if len(places) > 1:
                ids = [candidates.ids[place] for place in places]
                grades = [(group.grades or {}).get(doc_id, 0.0) for doc_id in ids]
                rows.append((len(rows), key, query, bool(group.grades), group.period, data.fold_of(key), ids, grades))
                blocks.append(compute_features(candidates, data.histories[group.period]).values[places])
    frame = pl.DataFrame(rows, ROWS, orient="row").explode("doc_id", "grade").with_row_index("row")
    return Table(frame, FeatureMatrix(layout.names, layout.trends, np.concatenate(blocks)))


def _groups(data: Dataset) -> Iterator[tuple[str, str, _Group]]:
    periods = data.shown.group_by("key", "period", maintain_order=True).agg(
        pl.first("query"), pl.col("doc_id").unique(maintain_order=True).head(MAX_NAMED)
    )
    by_key = periods.group_by("key", maintain_order=True).agg(pl.first("query"), "period", "doc_id")
    for key, query, seen_in, shown in by_key.iter_rows():
        yield key, query, _Group(seen_in[0], shown[0])
        if len(seen_in) > 1:
            later = 1 + stable_hash(key, data.seed + 1) % (len(seen_in) - 1)
            yield key, query, _Group(seen_in[later], shown[later])
    for judged in data.judged:
        best = sorted(judged.grades, key=lambda doc_id: -judged.grades[doc_id])[:MAX_NAMED]
        yield judged.key, judged.text, _Group(HELD_OUT, best, judged.grades)


def _chosen(candidates: Candidates, named: Sequence[str], random: np.random.Generator) -> Ints:
    """Shuffled, since LightGBM breaks ties by row order."""
    order = best_first(candidates.even_blend[: candidates.recalled])
    places = np.array([candidates.places[doc_id] for doc_id in named if doc_id in candidates.places], np.int64)
    stragglers = random.permutation(order[CONTENDERS:])[:STRAGGLERS]
    return random.permutation(np.unique(np.concatenate([places, order[:CONTENDERS], stragglers])))
