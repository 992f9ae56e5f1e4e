"""The training table: for each group of a request and a moment, some candidates and their features then.

A row is there because recall found it, and never because of its label. If a document that recall missed were let in
for being relevant, the trees would learn that a poor match is a good sign.

A logged query makes a group in the first period that saw it and in one later period, with counters from before the
period and labels from its start onwards. It does so for each set of filters that it came with. A document whose
numbers changed has a row for each of its versions. A judged or generated query makes one group.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from ltr.catalog.past import PastValues
from ltr.errors import DamagedError, InputError
from ltr.features.feature_set import FeatureSet
from ltr.features.history import History
from ltr.features.matrix import FeatureMatrix, compute_features
from ltr.features.model.assembly import with_history
from ltr.ranking.candidates import Candidates
from ltr.ranking.cascade import Cascade
from ltr.ranking.legs.leg import BM25, VECTOR
from ltr.runtime.arrays import Flags, Floats, Ints, best_first
from ltr.runtime.portable import Locate, MapParts, Portable
from ltr.runtime.progress import note, track
from ltr.runtime.workers import in_parts, workers
from ltr.training.data.click_log import HELD_OUT
from ltr.training.data.dataset import Dataset
from ltr.training.data.known_items import KnownItem
from ltr.training.data.portable_cascade import PortableCascade
from ltr.training.data.replay import LoggedRequest, replay
from ltr.training.data.splits import Purpose, Splits
from ltr.training.labels.click_model import is_placed

Source = Literal["clicks", "judgments", "generated"]

# The blend's best. A logged query has what was shown too, and its other rows have only a guess for a label.
CONTENDERS: dict[Source, int] = {"clicks": 20, "judgments": 50, "generated": 30}
LEG_CONTENDERS = 10  # of each leg beyond BM25 and vectors
STRAGGLERS = 6  # from further down, to show what is hopeless
MAX_SHOWN = 5000  # rows of a group; LightGBM's limit is 10,000
# Generated queries keep the trees matching words where the log is silent.
# They are this share of the groups, within these limits.
GENERATED_SHARE = 0.05
GENERATED_GROUPS = (100, 1000)
KNOWN_ITEM_ANSWERS = 3
GROUPS_A_PART = 200
GROUPS_A_PROCESS = 3000  # a process takes about as long to start as to compute half of these

ROWS = pl.Schema(
    {
        "group": pl.Int64(),
        "key": pl.String(),
        "scoped_key": pl.String(),
        "query": pl.String(),
        "source": pl.String(),  # of its labels
        "period": pl.Int64(),
        "stretch": pl.Int64(),
        "fold": pl.Int64(),
        "doc_id": pl.List(pl.String),
        "doc_version": pl.List(pl.Int64),
        "grade": pl.List(pl.Float64),
    }
)


@dataclass(frozen=True)
class TrainingTable:
    rows: pl.DataFrame  # ROWS with one document a row, numbered by `row`
    features: FeatureMatrix


class _Shown(NamedTuple):
    doc_id: str
    version: int
    moment: datetime | None  # at which it had that version; None is the group's own
    is_placed: bool  # on the page whatever was clicked


@dataclass(frozen=True)
class _Group:
    source: Source
    key: str
    scoped_key: str
    request: LoggedRequest
    period: int = HELD_OUT
    stretch: int = 0
    shown: list[_Shown] = field(default_factory=list)
    grades: Mapping[str, float] = field(default_factory=dict)
    known_item: KnownItem | None = None


_Block = tuple[list[dict[str, object]], Floats]  # some groups, and their rows' features


def build_table(data: Dataset) -> TrainingTable:
    histories = data.searches.histories
    layout = compute_features(
        data.cascade_with(histories[-1]).retriever.gather(""), histories[-1], "general", data.features
    )
    if len(set(layout.names)) < len(layout.names):
        twice = next(name for name in layout.names if layout.names.count(name) > 1)
        raise InputError(f"Two features are called {twice}. Rename the one in training.feature_modules.")

    groups = _groups(data)
    parts = in_parts(groups, GROUPS_A_PART)
    shared = _Shared(histories, data.past, data.splits, layout.names)
    here = _Tabulator(shared, [data.cascade_with(history) for history in histories], data.features)
    rows: list[dict[str, object]] = []
    blocks = [layout.values]
    with _table_workers(here, data, len(groups)) as tabulate:
        for its_rows, values in track(tabulate(parts), "Computing features", len(parts)):
            rows += its_rows
            blocks.append(values)
    numbered = [row | {"group": number} for number, row in enumerate(rows)]
    frame = pl.DataFrame(numbered, ROWS).explode("doc_id", "doc_version", "grade").with_row_index("row")
    return TrainingTable(frame, replace(layout, values=np.concatenate(blocks)))


@dataclass(frozen=True)
class _Shared:
    """What every part of the table needs, and can be sent as it is."""

    histories: Sequence[History]
    past: PastValues
    splits: Splits
    names: tuple[str, ...]


@dataclass(frozen=True)
class _Tabulator:
    shared: _Shared
    cascades: list[Cascade]  # by period
    features: FeatureSet

    def __call__(self, groups: Sequence[_Group]) -> _Block:
        splits = self.shared.splits
        rows: list[dict[str, object]] = []
        blocks: list[Floats] = [np.zeros((0, len(self.shared.names)), np.float32)]
        for group in groups:
            today = replay(self.cascades[group.period], replace(group.request, moment=None), self.shared.past)
            random = np.random.default_rng(splits.draw(group.key, Purpose.GATE))
            indices = _chosen(today, group, random)
            grades = group.grades
            if group.known_item:
                indices, grades = _graded_by_known_item(today, indices, group.known_item)
            results = _versions(group, [today.ids[i] for i in indices])
            if len(results) < 2:
                continue
            results = [results[i] for i in random.permutation(len(results))]  # LightGBM breaks ties by row order
            blocks.append(_features(today, group, results, self.shared, self.features))
            rows.append(
                {
                    "key": group.key,
                    "scoped_key": group.scoped_key,
                    "query": group.request.query,
                    "source": group.source,
                    "period": group.period,
                    "stretch": group.stretch,
                    "fold": splits.gate_fold(group.key),
                    "doc_id": [result.doc_id for result in results],
                    "doc_version": [result.version for result in results],
                    "grade": [grades.get(result.doc_id, 0.0) for result in results],
                }
            )
        return rows, np.concatenate(blocks)


def _table_workers(
    here: _Tabulator, data: Dataset, groups: int
) -> AbstractContextManager[MapParts[Sequence[_Group], _Block]]:
    cascade = PortableCascade.of(data)
    try:
        portable = Portable(partial(_start_tabulator, here.shared, cascade), cascade.files())
    except DamagedError:
        note("Edits have replaced the index that is being learnt, so only this process can compute its features")
        return nullcontext(partial(map, here))
    return workers(here, portable, data.cascade.settings.compute.ray, processes=groups // GROUPS_A_PROCESS)


def _start_tabulator(shared: _Shared, portable: PortableCascade, locate: Locate) -> _Tabulator:
    cascade = portable.open_cascade(locate)
    tuned = portable.open_tuned(locate).blind
    cascades = [with_history(cascade, history, tuned) for history in shared.histories]
    return _Tabulator(shared, cascades, portable.open_features(locate))


def _groups(data: Dataset) -> list[_Group]:
    groups = list(_logged_groups(data))
    for judged in data.judgments.to_learn:
        groups.append(_Group("judgments", judged.key, judged.key, LoggedRequest(judged.text), grades=judged.grades))
    for item in data.known_items.for_training[: int(np.clip(GENERATED_SHARE * len(groups), *GENERATED_GROUPS))]:
        groups.append(_Group("generated", item.query, item.query, LoggedRequest(item.query), known_item=item))
    return sorted(groups, key=lambda group: group.scoped_key)  # so that a query is recalled and encoded once


def _logged_groups(data: Dataset) -> Iterator[_Group]:
    within = ["scoped_key", "stretch"]
    shown = data.searches.shown
    results = shown.group_by(*within, "period", "doc_id", "doc_version", maintain_order=True).agg(
        pl.first("timestamp", "catalog_span"), is_placed=is_placed(pl.col("slot")).any()
    )
    # Results that were first shown between the same two changes share one computing of features.
    results = results.with_columns(moment=pl.min("timestamp").over(*within, "period", "catalog_span"))
    listed = results.group_by(within, maintain_order=True).agg("period", "doc_id", "doc_version", "moment", "is_placed")
    about = shown.unique(within, keep="first", maintain_order=True).select(*within, "key", "query", "scope")
    for query in about.join(listed, within, maintain_order="left").iter_rows(named=True):
        first, *later = sorted(set(query["period"]))
        periods = [first]
        if later:
            periods.append(later[data.splits.draw(query["key"], Purpose.LATER_PERIOD) % len(later)])
        every = list(map(_Shown, query["doc_id"], query["doc_version"], query["moment"], query["is_placed"]))
        for period in periods:
            onwards = [result for result, then in zip(every, query["period"], strict=True) if then >= period]
            request = LoggedRequest(query["query"], query["scope"], onwards[0].moment)
            # The caller of a rerank brings the candidates, and a filter may since have lost some to a new price.
            if query["scope"]:
                request = replace(request, shown=list(dict.fromkeys(result.doc_id for result in onwards)))
            yield _Group("clicks", query["key"], query["scoped_key"], request, period, query["stretch"], onwards)


def _chosen(candidates: Candidates, group: _Group, random: np.random.Generator) -> Ints:
    order = best_first(candidates.even_blend[: candidates.recalled])
    contenders = CONTENDERS[group.source]
    stragglers = random.permutation(order[contenders:])[:STRAGGLERS]
    further = [leg for leg in candidates.leg_ids if leg not in (BM25, VECTOR)]
    listed = [doc_id for leg in further for doc_id in candidates.leg_ids[leg][:LEG_CONTENDERS]]
    placed = [result.doc_id for result in group.shown if result.is_placed]
    named = np.array([candidates.indices.get(doc_id, -1) for doc_id in listed + placed], np.int64)
    named = named[named >= 0]
    if not group.request.is_rerank:
        named = named[(named < candidates.recalled) | _would_be_recalled(candidates)[named]]
    return np.unique(np.concatenate([named, order[:contenders], stragglers]))


def _would_be_recalled(candidates: Candidates) -> Flags:
    """It matches as well as the last that BM25 found, so only today's numbers keep it out of the filter."""
    found = candidates.bm25[candidates.found_by(BM25)]
    return candidates.bm25 >= found.min() if len(found) else candidates.bm25 > 0


def _graded_by_known_item(candidates: Candidates, indices: Ints, item: KnownItem) -> tuple[Ints, dict[str, float]]:
    """Only the plain cases, so that no generated query contradicts what visitors like."""
    answers = np.flatnonzero(item.answers(candidates))[:KNOWN_ITEM_ANSWERS]
    if not len(answers):
        return answers, {}
    rivals = indices[item.rivals(candidates)[indices]]
    return np.concatenate([answers, rivals]), {candidates.ids[i]: 1.0 for i in answers}


def _versions(group: _Group, ids: list[str]) -> list[_Shown]:
    """Each version in which these documents were shown. One that never was has a single row."""
    wanted = set(ids)
    versions: dict[tuple[str, int], _Shown] = {}
    for result in group.shown:
        if result.doc_id in wanted:
            versions.setdefault((result.doc_id, result.version), result)
    unshown = wanted - {doc_id for doc_id, _ in versions}
    return list(versions.values())[:MAX_SHOWN] + [_Shown(doc_id, -1, None, False) for doc_id in sorted(unshown)]


def _features(today: Candidates, group: _Group, results: list[_Shown], shared: _Shared, features: FeatureSet) -> Floats:
    values = np.empty((len(results), len(shared.names)), np.float32)
    indices = np.array([today.indices[result.doc_id] for result in results])
    moments = [result.moment or group.request.moment for result in results]
    matrix = computed_for = None
    for moment in dict.fromkeys(moments):
        then = today.as_of(moment, shared.past)
        if matrix is None or then is not computed_for:
            matrix = compute_features(then, shared.histories[group.period], "general", features).select(shared.names)
            computed_for = then
        rows = np.array([each == moment for each in moments])
        values[rows] = matrix[indices[rows]]
    return values
