"""The training table: for each group of a query and a moment, some candidates and their features then.

A logged query makes a group in the first period that saw it and in one later period, with counters from
before the period and labels from its start onwards. Where the numbers of its documents changed, it does so
for each epoch between changes, with the numbers and the clicks of that epoch. A judged query makes one group.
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
MAX_EPOCHS = 8  # a query's busiest; a frequent one would otherwise make a group every day
MAX_NAMED = 1000  # LightGBM's limit is 10,000 rows a group

ROWS = pl.Schema(
    {
        "group": pl.Int64(),
        "key": pl.String(),
        "query": pl.String(),
        "judged": pl.Boolean(),  # otherwise its labels come from clicks
        "period": pl.Int64(),
        "epoch": pl.Int64(),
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
    epoch: int = 0
    moment: datetime | None = None  # in the epoch; None is now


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
                where = group.period, group.epoch, data.fold_of(key)
                rows.append((len(rows), key, query, bool(group.grades), *where, ids, grades))
                then = candidates.as_of(group.moment, data.past)
                blocks.append(compute_features(then, data.histories[group.period]).values[places])
    frame = pl.DataFrame(rows, ROWS, orient="row").explode("doc_id", "grade").with_row_index("row")
    return Table(frame, FeatureMatrix(layout.names, layout.trends, np.concatenate(blocks)))


def _groups(data: Dataset) -> Iterator[tuple[str, str, _Group]]:
    periods = data.shown.group_by("key", "epoch", "period", maintain_order=True).agg(
        pl.first("query", "timestamp"), pl.col("doc_id").unique(maintain_order=True).head(MAX_NAMED), views=pl.len()
    )
    epochs = periods.group_by("key", "epoch", maintain_order=True).agg(
        pl.first("query", "timestamp"), "period", "doc_id", pl.sum("views")
    )
    busiest = pl.struct("views", "epoch").rank("ordinal", descending=True).over("key") <= MAX_EPOCHS
    for key, epoch, query, moment, seen_in, shown, _ in epochs.filter(busiest).iter_rows():
        later = [1 + stable_hash(key, data.seed + 1) % (len(seen_in) - 1)] if len(seen_in) > 1 else []
        for place in (0, *later):
            yield key, query, _Group(seen_in[place], shown[place], epoch=epoch, moment=moment)
    for judged in data.judged:
        best = sorted(judged.grades, key=lambda doc_id: -judged.grades[doc_id])[:MAX_NAMED]
        yield judged.key, judged.text, _Group(HELD_OUT, best, judged.grades)


def _chosen(candidates: Candidates, named: Sequence[str], random: np.random.Generator) -> Ints:
    """Shuffled, since LightGBM breaks ties by row order."""
    order = best_first(candidates.even_blend[: candidates.recalled])
    places = np.array([candidates.places[doc_id] for doc_id in named if doc_id in candidates.places], np.int64)
    stragglers = random.permutation(order[CONTENDERS:])[:STRAGGLERS]
    return random.permutation(np.unique(np.concatenate([places, order[:CONTENDERS], stragglers])))
