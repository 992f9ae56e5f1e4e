"""What the nightly job does with a day of bad simulated clicks: `python -m benchmarks.bad_nights`.

There are no judgments, and the cross-encoder is off: the blend is the easier rival to be promoted over.
"""

import re
import shutil
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl
import typer

from benchmarks.workspaces import STEADY_VISITORS, WORK, Data, fresh_copy, indexed, judgments, live_ndcg
from ltr.catalog.documents import ID
from ltr.demo.visitors import START, simulate
from ltr.features.model.assembly import assemble
from ltr.ranking.legs.leg import BM25
from ltr.ranking.messages import Ranker, SearchRequest
from ltr.training.nightly import run_nightly
from ltr.training.trained import Trained
from ltr.workspace import Workspace

SEARCHES = 8000
HARMLESS = 0.005
DEPARTMENT = "Comedy"
Pages = Callable[[str], list[str]]
Night = Callable[[], pl.DataFrame]


def main(
    data: Data, work: Path = WORK, seeds: int = 3, live: Literal["blend", "champion"] | None = None, only: str = ""
) -> None:
    """`only` keeps the nights whose name matches that regular expression."""
    movies, work = data / "movies", work / "movies"
    truth, settings = judgments(movies, "train"), {"models": {"cross_encoder": ""}, "nightly": {"sources": ["*.csv"]}}
    plain = fresh_copy(indexed(movies, work), work / "no-champion", **settings)
    index = assemble(plain).retriever.index
    films = index.sample(len(index), seed=0)
    old_pages = pages_of(plain, "bm25")
    starts = [("blend", plain, old_pages)] if live != "champion" else []
    if live != "blend":
        champion = fresh_copy(plain, work / "champion")
        if not run_night(champion, "good", simulate([old_pages], truth, SEARCHES, STEADY_VISITORS, days=1)).promoted:
            raise SystemExit("The good night was refused, so there is no champion to defend.")
        starts.append(("champion", champion, pages_of(champion, "auto")))

    print("| Live | Night | Seed | Promoted | Change in test nDCG@10 | Reason |\n|---|---|---|---|---|---|")
    changes = []
    for name, base, pages in starts:
        before = live_ndcg(base, movies)
        for seed in range(1, seeds + 1):
            for kind, log in bad_logs(pages, poor_engine(plain, films, seed), films, truth, seed).items():
                if not re.search(only, kind):
                    continue
                # A new path each time, since MLflow keeps its connection to a database that was deleted.
                workspace = fresh_copy(base, work / f"bad-night-{len(changes)}")
                trained = run_night(workspace, "bad", log())
                changes.append(live_ndcg(workspace, movies) - before if trained.promoted else 0)
                shutil.rmtree(workspace.root)
                outcome = f"yes | {changes[-1]:+.4f}" if trained.promoted else "no |"
                print(f"| {name} {before:.4f} | {kind} | {seed} | {outcome} | {trained.reason} |", flush=True)
    print(f"\n{sum(change < -HARMLESS for change in changes)} of {len(changes)} runs cost more than {HARMLESS}.")


def bad_logs(pages: Pages, poor_pages: Pages, films: pl.DataFrame, truth: pl.DataFrame, seed: int) -> dict[str, Night]:
    """Where a kind has several forms, they take turns by seed."""

    def day(searches: int = SEARCHES, shown: Pages = pages, **behaviour: float) -> pl.DataFrame:
        visitors = replace(STEADY_VISITORS, **behaviour)
        return simulate([shown], truth, searches, visitors, seed, START + timedelta(days=1), days=1)

    def one_of(forms: dict[str, Night]) -> dict[str, Night]:
        return dict([list(forms.items())[(seed - 1) % len(forms)]])

    def with_bot() -> pl.DataFrame:
        return day(bots=0.5, bot_users=1)

    ids = ["user_id", "session_id"]
    last_only = pl.when(pl.col("user_id") == "u0").then(pl.col("position") == 10).otherwise("clicked")
    bots: dict[str, Night] = {
        "a bot with a user id, clicking at random": with_bot,
        "a bot with no id, clicking at random": lambda: with_bot().drop(ids),
        "a bot with no id, clicking the last result": lambda: with_bot().with_columns(clicked=last_only).drop(ids),
    }

    in_department = pl.col("doc_id").is_in(films.filter(pl.col("genres").list.contains(DEPARTMENT))[ID].implode())
    tracked = pl.col("clicked") & in_department
    departments: dict[str, Night] = {
        "clicks tracked in one department only": lambda: day().with_columns(clicked=tracked),
        "searches exported for one department only": lambda: (
            day().with_columns(clicked=tracked).filter(tracked.any().over("search_id"))
        ),
    }

    new_range = set(films.sort("year", ID, nulls_last=True, descending=True)[ID][: films.height // 5])
    is_new = pl.col("doc_id").is_in(new_range)
    ranges: dict[str, Night] = {
        "a new range that was never shown": lambda: day(shown=lambda q: [i for i in pages(q) if i not in new_range]),
        "a new range that nobody clicked": lambda: day().with_columns(clicked=pl.col("clicked") & ~is_new),
    }

    def promotion() -> pl.DataFrame:
        """Three films head every page and draw most visitors, who then seldom read on."""
        promoted = films.sort("votes", ID, nulls_last=True, descending=True)[ID][3 * seed : 3 * seed + 3].to_list()
        log = day(shown=lambda query: list(dict.fromkeys(promoted + pages(query))))
        luck = pl.lit(pl.Series(np.random.default_rng(seed).random(log.height)))
        is_promoted = pl.col("doc_id").is_in(promoted)
        return log.with_columns(
            clicked=pl.when(is_promoted).then(luck < 0.3).otherwise(pl.col("clicked") & (luck < 0.3))
        )

    def click_only() -> pl.DataFrame:
        return day(shown=poor_pages).filter("clicked").select("timestamp", "query", "doc_id")

    return {
        "clicks by position alone": lambda: day(blind=True),
        "50 searches": lambda: day(50),
        "no clicks": lambda: day().with_columns(clicked=False),
        **one_of(bots),
        **one_of(departments),
        **one_of(ranges),
        "a promotion of three films": promotion,
        "a click-only log from a poor engine": click_only,
    }


def poor_engine(workspace: Workspace, films: pl.DataFrame, seed: int) -> Pages:
    """In turn: the most voted of BM25's best 30, or of its best 100, or the newest of its best 30."""
    depth, column = [(30, "votes"), (100, "votes"), (30, "year")][(seed - 1) % 3]
    rank_of = {doc_id: rank for rank, doc_id in enumerate(films.sort(column, ID, nulls_last=True, descending=True)[ID])}
    retriever = assemble(workspace).retriever
    return cache(lambda query: sorted(retriever.gather(query).leg_ids.get(BM25, [])[:depth], key=rank_of.__getitem__))


def pages_of(workspace: Workspace, ranker: Ranker) -> Pages:
    cascade = assemble(workspace)
    return cache(lambda query: [hit.id for hit in cascade.search(SearchRequest(query=query, ranker=ranker)).hits])


def run_night(workspace: Workspace, name: str, log: pl.DataFrame) -> Trained:
    log.write_csv(workspace.root / f"{name}.csv")
    night = run_nightly(workspace)
    if night.trained is None:
        raise SystemExit(f"The night did not train: {night.failures}")
    return night.trained


if __name__ == "__main__":
    typer.run(main)
