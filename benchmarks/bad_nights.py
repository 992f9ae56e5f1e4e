"""What the nightly job does with a day of bad simulated clicks: `python -m benchmarks.bad_nights`.

There are no judgments, and the cross-encoder is off: the blend is the easier rival to be promoted over.
"""

import shutil
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Literal

import polars as pl
import typer

from benchmarks.workspaces import STEADY_VISITORS, WORK, Data, fresh_copy, indexed, judgments, live_ndcg
from ltr.demo.visitors import START, simulate
from ltr.features.model.assembly import assemble
from ltr.ranking.messages import Ranker, SearchRequest
from ltr.training.nightly import run_nightly
from ltr.training.train import Trained
from ltr.workspace import Workspace

SEARCHES = 8000
HARMLESS = 0.005
Pages = Callable[[str], list[str]]


def main(data: Data, work: Path = WORK, seeds: int = 3, live: Literal["blend", "champion"] | None = None) -> None:
    movies, work = data / "movies", work / "movies"
    truth, settings = judgments(movies, "train"), {"models": {"cross_encoder": ""}, "nightly": {"sources": ["*.csv"]}}
    plain = fresh_copy(indexed(movies, work), work / "no-champion", **settings)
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
            for kind, log in bad_logs(pages, truth, seed).items():
                # A new path each time, since MLflow keeps its connection to a database that was deleted.
                workspace = fresh_copy(base, work / f"bad-night-{len(changes)}")
                trained = run_night(workspace, "bad", log)
                changes.append(live_ndcg(workspace, movies) - before if trained.promoted else 0)
                shutil.rmtree(workspace.root)
                outcome = f"yes | {changes[-1]:+.4f}" if trained.promoted else "no |"
                print(f"| {name} {before:.4f} | {kind} | {seed} | {outcome} | {trained.reason} |", flush=True)
    print(f"\n{sum(change < -HARMLESS for change in changes)} of {len(changes)} runs cost more than {HARMLESS}.")


def bad_logs(pages: Pages, truth: pl.DataFrame, seed: int) -> dict[str, pl.DataFrame]:
    def day(searches: int = SEARCHES, **behaviour: float) -> pl.DataFrame:
        visitors = replace(STEADY_VISITORS, **behaviour)
        return simulate([pages], truth, searches, visitors, seed, START + timedelta(days=1), days=1)

    # The bot's three forms take turns. Only the first can be told from people by its id.
    with_bot, is_bot = day(bots=0.5, bot_users=1), pl.col("user_id") == "u0"
    last_only = pl.when(is_bot).then(pl.col("position") == 10).otherwise("clicked")
    bots = [
        ("a bot with a user id, clicking at random", with_bot),
        ("a bot with no id, clicking at random", with_bot.drop("user_id", "session_id")),
        (
            "a bot with no id, clicking the last result",
            with_bot.with_columns(clicked=last_only).drop("user_id", "session_id"),
        ),
    ]
    logs = {"clicks by position alone": day(blind=True), "50 searches": day(50)}
    return logs | dict([("no clicks", day().with_columns(clicked=False)), bots[(seed - 1) % len(bots)]])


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
