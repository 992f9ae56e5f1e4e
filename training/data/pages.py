"""Logged pages one by one, for all that differs between two searches with the same query, or that have none."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice
from typing import Self, get_args

import numpy as np
import polars as pl

from ltr.features.events.bots import VISITOR_IDS, somebody
from ltr.features.events.scores import restored_scores
from ltr.features.history import History
from ltr.features.matrix import FeatureMatrix, compute_features, has_subject
from ltr.features.model.trees import stage_matrix
from ltr.features.registry import Subject
from ltr.ranking.candidates import Candidates
from ltr.ranking.cascade import Cascade
from ltr.ranking.messages import MAX_SCORES
from ltr.runtime.arrays import Flags
from ltr.runtime.progress import track
from ltr.training.data.click_log import ClickLog
from ltr.training.data.dataset import Dataset
from ltr.training.data.replay import LoggedRequest, replay

PAGES_A_UNIT = 20  # one visitor's pages are alike, and are held out and counted together
_PAGES_A_REPLAY = 20
_LOOKED_UP = 4  # times as many pages as are wanted, since many visitors are new
# These features are named after what each request brings, and only the commonest are learnt.
_MOST_FEATURES: dict[Subject, int] = {"engine": 2 * MAX_SCORES, "context": 300}

Blocks = dict[Subject, FeatureMatrix]  # one page's features, for the subjects that it had


@dataclass(frozen=True)
class LoggedPage:
    search: int
    period: int
    catalog_span: int
    unit: str
    has_context: bool
    request: LoggedRequest


def draw_pages(shown: pl.DataFrame, most: int) -> list[LoggedPage]:
    """An even sample, in random order, of those on which something was clicked and something was not."""
    # An id that only some rows have came with a click, after the page was ranked.
    ids = (pl.when(~pl.col(name).has_nulls()).then(pl.first(name)).alias(name) for name in VISITOR_IDS)
    about = pl.first("query", "request", "has_context", "timestamp", "period", "catalog_span", "key")
    vouched_for = pl.when(pl.col("sender").ne_missing("public")).then("user_id")  # as it was served
    shown = shown.with_columns(user_id=vouched_for)
    pages = shown.group_by("search", maintain_order=True).agg(about, *ids, "doc_id", "scores", share=pl.mean("clicked"))
    pages = pages.filter(pl.col("share").is_between(0, 1, "none")).with_columns(
        unit=pl.coalesce(*map(somebody, VISITOR_IDS), pl.col("key").replace("", None), pl.col("search").cast(pl.String))
    )
    pages = pages.with_columns(unit=pl.format("{} {}", "unit", pl.int_range(pl.len()).over("unit") // PAGES_A_UNIT))
    drawn = pages[np.random.default_rng(0).permutation(pages.height)[:most]]
    return [
        LoggedPage(
            search=page["search"],
            period=page["period"],
            catalog_span=page["catalog_span"],
            unit=page["unit"],
            has_context=page["has_context"],
            request=LoggedRequest(
                query=page["query"],
                stored=page["request"],
                moment=page["timestamp"],
                shown=page["doc_id"],
                user_id=page["user_id"],
                session_id=page["session_id"],
                scores=restored_scores(zip(page["doc_id"], page["scores"], strict=True)),
            ),
        )
        for page in drawn.iter_rows(named=True)
    ]


def draw_adjustable_pages(shown: pl.DataFrame, most: int, cascade: Cascade) -> list[LoggedPage]:
    """The same, of those that had attributes, the caller's scores, or a visitor with a past."""
    personalise = cascade.settings.training.personalise
    visits = cascade.retriever.visits

    def is_adjustable(page: LoggedPage) -> bool:
        request = page.request
        if page.has_context or request.scores.by_name:
            return True
        return bool(request.moment and visits.before(request.moment, request.user_id, request.session_id))

    named = pl.any_horizontal(somebody(name).is_not_null() & personalise for name in VISITOR_IDS)
    may_be = named | pl.col("scores").is_not_null() | pl.col("has_context")
    pages = draw_pages(shown.filter(may_be.any().over("search")), most * _LOOKED_UP)
    return list(islice(filter(is_adjustable, pages), most))


@dataclass(frozen=True)
class PageTable:
    rows: pl.DataFrame  # one for each result shown, by page: search, unit, period, doc_id, slot, clicked
    features: dict[Subject, FeatureMatrix]
    present: dict[Subject, Flags]  # the rows whose page had the subject

    @classmethod
    def build(cls, pages: Sequence[LoggedPage], log: ClickLog, data: Dataset) -> Self:
        pages = sorted(pages, key=lambda page: (*_alike(page), page.search))
        blocks = list(track(_replayed(pages, log, data), "Replaying pages", len(pages)))
        sizes = [len(page.request.shown) for page in pages]
        features: dict[Subject, FeatureMatrix] = {}
        present: dict[Subject, Flags] = {}
        for subject in get_args(Subject):
            if any(subject in each for each in blocks):
                own = _stacked([each.get(subject) for each in blocks], sizes, _MOST_FEATURES.get(subject))
                features[subject] = stage_matrix(subject, own, features.get("general", own))
                present[subject] = np.repeat([subject in each for each in blocks], sizes)

        listed = [(page.search, page.unit, page.request.shown) for page in pages]
        rows = pl.DataFrame(listed, ["search", "unit", "doc_id"], orient="row")
        rows = rows.cast({"search": log.shown.schema["search"]}).explode("doc_id")
        outcomes = log.shown.select("search", "doc_id", "period", "slot", "clicked")
        return cls(rows.join(outcomes, ["search", "doc_id"], maintain_order="left"), features, present)


def _alike(page: LoggedPage) -> tuple[str, str, int, int]:
    return page.request.query, page.request.stored or "", page.period, page.catalog_span


def _replayed(pages: Sequence[LoggedPage], log: ClickLog, data: Dataset) -> Iterator[Blocks]:
    """Pages that differ only in their visitor and scores share one recall."""
    cascades = [data.cascade_with(history) for history in log.histories]
    for _, alike in groupby(pages, _alike):
        while some := list(islice(alike, _PAGES_A_REPLAY)):
            together = replace(some[0].request, shown=[doc_id for page in some for doc_id in page.request.shown])
            period = some[0].period
            candidates = replay(cascades[period], together, data.past)
            shared = _features(candidates, ("general", "context"), log.histories[period], data)
            for page in some:
                indices = [candidates.indices[doc_id] for doc_id in page.request.shown]
                own_rows = {subject: replace(each, values=each.values[indices]) for subject, each in shared.items()}
                without_query = replace(page.request, query="", stored=None)  # which these features do not read
                shown = replay(data.cascade, without_query, data.past)
                yield own_rows | _features(shown, ("engine", "visitor"), History(), data)


def _features(candidates: Candidates, subjects: Sequence[Subject], history: History, data: Dataset) -> Blocks:
    had = [subject for subject in subjects if has_subject(candidates, subject)]
    return {each: compute_features(candidates, history, each, data.features) for each in had}


def _stacked(blocks: Sequence[FeatureMatrix | None], sizes: Sequence[int], most: int | None) -> FeatureMatrix:
    counts = Counter(named for block in blocks if block for named in zip(block.names, block.trends, strict=True))
    names, trends = zip(*(named for named, _ in counts.most_common(most)), strict=True)
    values = [
        block.select(names) if block else np.full((size, len(names)), np.nan, np.float32)
        for block, size in zip(blocks, sizes, strict=True)
    ]
    versions = {name: version for block in blocks if block for name, version in block.versions.items()}
    return FeatureMatrix(names, trends, np.concatenate(values), versions)
