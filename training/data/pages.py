"""Logged pages one by one, for all that differs between two searches with the same query, or that have none."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import groupby, islice
from typing import Self

import numpy as np
import polars as pl

from ltr.catalog.past import PastValues
from ltr.features.events.bots import VISITOR_IDS, somebody
from ltr.features.events.scores import restored_scores
from ltr.features.history import History
from ltr.features.matrix import FeatureMatrix, compute_features, has_subject
from ltr.features.registry import Subject
from ltr.ranking.candidates import Candidates
from ltr.ranking.context import Context, EngineScores, Visitor
from ltr.ranking.messages import MAX_SCORES
from ltr.ranking.retriever import Retriever
from ltr.runtime.arrays import Flags, Floats
from ltr.runtime.progress import track

PAGES_A_UNIT = 20  # one visitor's pages are alike, and are held out and counted together
_PAGES_A_GATHER = 20
_LOOKED_UP = 4  # times as many pages as are wanted, since many visitors are new


@dataclass(frozen=True)
class LoggedPage:
    search: int
    query: str
    moment: datetime
    period: int
    catalog_span: int
    unit: str
    user_id: str | None
    session_id: str | None
    ids: list[str]  # in the order shown
    scores: EngineScores


@dataclass(frozen=True)
class Replay:
    """A page's candidates as they were when it was served."""

    retriever: Retriever
    past: PastValues
    personal: bool

    def candidates(self, page: LoggedPage, query: str, ids: Sequence[str]) -> Candidates:
        found = self.retriever.gather(query, ids)
        who = (page.user_id, page.session_id) if self.personal else (None, None)

        def look_up() -> Visitor | None:
            visitor = self.retriever.visitor(page.moment, *who)
            names = found.signature.measures
            return visitor and replace(
                visitor, measures=self.past.at(page.moment, visitor.ids, visitor.measures, names)
            )

        return replace(found.as_of(page.moment, self.past), context=Context(look_up, page.scores))

    def with_context(self, shown: pl.DataFrame, most: int) -> list[LoggedPage]:
        """Pages that had the caller's scores, or a visitor with a past."""
        named = pl.any_horizontal(somebody(name).is_not_null() & self.personal for name in VISITOR_IDS)
        pages = draw_pages(
            shown.filter((named | pl.col("scores").is_not_null()).any().over("search")), most * _LOOKED_UP
        )
        visits = self.retriever.visits
        kept = (
            page
            for page in pages
            if page.scores.by_name or (self.personal and visits.before(page.moment, page.user_id, page.session_id))
        )
        return list(islice(kept, most))


def draw_pages(shown: pl.DataFrame, most: int) -> list[LoggedPage]:
    """An even sample, in random order, of those on which something was clicked and something was not."""
    # An id that only some rows have came with a click, after the page was ranked.
    ids = (pl.when(~pl.col(name).has_nulls()).then(pl.first(name)).alias(name) for name in VISITOR_IDS)
    pages = shown.group_by("search", maintain_order=True).agg(
        pl.first("query", "timestamp", "period", "catalog_span", "key"),
        *ids,
        "doc_id",
        "scores",
        share=pl.mean("clicked"),
    )
    pages = pages.filter(pl.col("share").is_between(0, 1, "none")).with_columns(
        unit=pl.coalesce(*map(somebody, VISITOR_IDS), pl.col("key").replace("", None), pl.col("search").cast(pl.String))
    )
    pages = pages.with_columns(unit=pl.format("{} {}", "unit", pl.int_range(pl.len()).over("unit") // PAGES_A_UNIT))
    columns = [
        "search",
        "query",
        "timestamp",
        "period",
        "catalog_span",
        "unit",
        "user_id",
        "session_id",
        "doc_id",
        "scores",
    ]
    drawn = pages[np.random.default_rng(0).permutation(pages.height)[:most]].select(columns)
    return [LoggedPage(*row[:-1], restored_scores(zip(row[-2], row[-1], strict=True))) for row in drawn.iter_rows()]  # type: ignore[call-arg]


@dataclass(frozen=True)
class PageTable:
    rows: pl.DataFrame  # one for each result shown, by page: search, unit, period, doc_id, slot, clicked
    features: dict[Subject, FeatureMatrix]
    present: dict[Subject, Flags]  # the rows whose page had the subject

    @classmethod
    def build(
        cls, pages: Sequence[LoggedPage], shown: pl.DataFrame, histories: Sequence[History], replay: Replay
    ) -> Self:
        pages = sorted(pages, key=lambda page: (page.query, page.period, page.catalog_span, page.search))
        blocks: dict[Subject, list[FeatureMatrix | None]] = {"general": [], "engine": [], "visitor": []}
        for page, general in track(_general_features(pages, histories, replay), "Replaying pages", len(pages)):
            candidates = replay.candidates(page, "", page.ids)  # these features do not read the query
            blocks["general"].append(general)
            for subject in ("engine", "visitor"):
                present = has_subject(candidates, subject)
                blocks[subject].append(compute_features(candidates, History(), subject) if present else None)
        sizes = [len(page.ids) for page in pages]
        rows = pl.DataFrame(
            [(page.search, page.unit, page.ids) for page in pages], ["search", "unit", "doc_id"], orient="row"
        )
        rows = rows.cast({"search": shown.schema["search"]}).explode("doc_id")
        return cls(
            rows.join(
                shown.select("search", "doc_id", "period", "slot", "clicked"),
                ["search", "doc_id"],
                maintain_order="left",
            ),
            {subject: _stacked(each, sizes, subject) for subject, each in blocks.items() if any(each)},
            {
                subject: np.repeat([bool(block) for block in each], sizes)
                for subject, each in blocks.items()
                if any(each)
            },
        )


def _general_features(
    pages: Sequence[LoggedPage], histories: Sequence[History], replay: Replay
) -> Iterator[tuple[LoggedPage, FeatureMatrix]]:
    for _, alike in groupby(pages, lambda page: (page.query, page.period, page.catalog_span)):
        while some := list(islice(alike, _PAGES_A_GATHER)):
            candidates = replay.candidates(some[0], some[0].query, [doc_id for page in some for doc_id in page.ids])
            matrix = compute_features(candidates, histories[some[0].period])
            padded = np.vstack([matrix.values, np.full(len(matrix.names), np.nan, np.float32)])
            for page in some:  # the query may exclude a result that the old engine showed
                yield page, replace(matrix, values=padded[[candidates.indices.get(doc_id, -1) for doc_id in page.ids]])


def _stacked(blocks: Sequence[FeatureMatrix | None], sizes: Sequence[int], subject: Subject) -> FeatureMatrix:
    """Callers need not all bring the same scores."""
    counts = Counter(named for block in blocks if block for named in zip(block.names, block.trends, strict=True))
    names, trends = zip(
        *(named for named, _ in counts.most_common(2 * MAX_SCORES if subject == "engine" else None)), strict=True
    )
    values: list[Floats] = [
        block.select(names) if block else np.full((size, len(names)), np.nan, np.float32)
        for block, size in zip(blocks, sizes, strict=True)
    ]
    return FeatureMatrix(names, trends, np.concatenate(values))
