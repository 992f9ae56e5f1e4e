"""What a night with 2% new searches costs, over the first training: `python -m benchmarks.night`.

The movies' steady log is simulated. So few more of the same clicks seldom show a model to be better, so the night is
run twice: as it comes, and with the live model's scores turned upside down, so that the new one is promoted.
"""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import polars as pl
import typer

from benchmarks.workspaces import WORK, Data, fresh_copy, indexed, live_ndcg
from ltr.features.events.ingest.sources import ingest_sources
from ltr.features.model.model import MANIFEST
from ltr.releases import read_release
from ltr.training.nightly import run_nightly
from ltr.training.train import train
from ltr.training.trained import Trained
from ltr.workspace import Workspace

NEW_SHARE = 0.02


@dataclass(frozen=True)
class Timed:
    trained: Trained
    seconds: float
    processor_seconds: float  # its workers' too


def main(data: Data, work: Path = WORK, searches: int = 60_000, quality: bool = False) -> None:
    """`quality` adds nDCG@10 on the test queries, for each model that went live."""
    movies, work = data / "movies", work / "movies"
    log = pl.read_csv(movies / "clicks-steady.csv.gz", infer_schema=False)
    ids = log["search_id"].unique(maintain_order=True).head(searches)
    known = round(len(ids) / (1 + NEW_SHARE))

    # New paths each time, since MLflow keeps its connection to a database that was deleted.
    first = fresh_copy(indexed(movies, work), work / "night-first", nightly={"sources": ["*.csv"]})
    log.filter(pl.col("search_id").is_in(ids[:known].implode())).write_csv(first.root / "earlier.csv")
    ingest_sources(first)
    baseline = timed(lambda: train(first))

    def report(name: str, workspace: Workspace, run: Timed) -> None:
        verdict = "promoted" if run.trained.promoted else "refused"
        seconds = f"{run.seconds:.0f} ({run.seconds / baseline.seconds:.2f}x)"
        processor = f"{run.processor_seconds:.0f} ({run.processor_seconds / baseline.processor_seconds:.2f}x)"
        ndcg = f"{live_ndcg(workspace, movies):.4f}" if quality and run.trained.promoted else ""
        print(f"| {name} | {verdict} | {seconds} | {processor} | {ndcg} |", flush=True)

    print("| Run | Verdict | Seconds | Processor seconds | nDCG@10 |\n|---|---|---|---|---|")
    report("The first training", first, baseline)
    for name, is_spoilt in (("A night", False), ("A night after a spoilt model", True)):
        workspace = fresh_copy(first, work / f"night-{'spoilt' if is_spoilt else 'sound'}")
        log.filter(pl.col("search_id").is_in(ids[known:].implode())).write_csv(workspace.root / "latest.csv")
        if is_spoilt:
            turn_upside_down(workspace)
        report(name, workspace, timed(partial(night_in, workspace)))


def night_in(workspace: Workspace) -> Trained:
    """All of it: indexing, ingesting, counting what is popular, training and pruning."""
    night = run_nightly(workspace)
    if night.failures or not (night.trained and night.trained.model):
        raise SystemExit(f"The night fitted no model: {night.failures or night.trained}")
    return night.trained


def turn_upside_down(workspace: Workspace) -> None:
    path = workspace.models / str(read_release(workspace).model) / MANIFEST
    manifest = json.loads(path.read_bytes())
    manifest["parts"]["searches"]["stages"]["general"]["weight"] = -1
    path.write_text(json.dumps(manifest))


def timed(run: Callable[[], Trained]) -> Timed:
    before = os.times()
    trained = run()
    after = os.times()
    return Timed(trained, after.elapsed - before.elapsed, sum(after[:4]) - sum(before[:4]))


if __name__ == "__main__":
    typer.run(main)
