"""A week of learning from its own results: `python -m benchmarks.closed_loop`.

Simulated visitors type the movies' training queries into the real service and click through /feedback.
`ltr nightly` runs after each day, while the service stays up.
"""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, Any

import httpx
import numpy as np
import polars as pl
import typer
from matplotlib.figure import Figure

from benchmarks.service import LTR, service
from benchmarks.workspaces import STEADY_VISITORS, WORK, Data, fresh_copy, indexed, judgments, live_ndcg
from ltr.demo.visitors import plan_searches, visit
from ltr.runtime.progress import track

CLIENTS = 4


def main(
    data: Data,
    work: Path = WORK,
    nights: int = 7,
    searches: Annotated[int, typer.Option(help="A day.")] = 8000,
    workers: int = 2,
    seed: int = 0,
    plot: Annotated[Path | None, typer.Option(help="Draw the curve into this file.")] = None,
) -> None:
    movies, work = data / "movies", work / "movies"
    workspace = fresh_copy(indexed(movies, work), work / "closed-loop", models={"cross_encoder": ""})
    truth, random = judgments(movies, "train"), np.random.default_rng(seed)
    week = plan_searches(truth, nights * searches, STEADY_VISITORS, random, seed, days=nights)
    curve = [live_ndcg(workspace, movies)]
    print("| Night | Searches with a click | Promoted | Test nDCG@10 | The gate's reason |\n|---|---|---|---|---|")
    print(f"| 0 | | | {curve[0]:.4f} | the blend serves |", flush=True)
    with service(workspace, workers) as server:
        for night, day in enumerate(week.iter_slices(searches), start=1):
            clicked = live_a_day(server.client, day, truth, random)
            done = subprocess.run([LTR, "-C", workspace.root, "nightly", "--json"], stdout=subprocess.PIPE, check=True)
            outcome = json.loads(done.stdout)
            curve.append(live_ndcg(workspace, movies) if outcome["promoted"] else curve[-1])
            promoted = "yes" if outcome["promoted"] else "no"
            print(f"| {night} | {clicked:.1%} | {promoted} | {curve[-1]:.4f} | {outcome['reason']} |", flush=True)
    print(f"\nThe worst promotion changed nDCG by {min(filter(None, np.diff(curve)), default=0):+.4f}.")
    if plot:
        draw(curve, searches, plot)


def live_a_day(client: httpx.Client, day: pl.DataFrame, truth: pl.DataFrame, random: np.random.Generator) -> float:
    """Return the share of searches with a click."""

    def post(route: str, bodies: list[dict[str, Any]]) -> list[Any]:
        with ThreadPoolExecutor(CLIENTS) as pool:
            replies = pool.map(lambda body: client.post(route, json=body).raise_for_status().json(), bodies)
            return list(track(replies, route, len(bodies)))

    replies = post("/search", day.select("query", "session_id", "user_id").to_dicts())
    pages = day.with_columns(
        search_id=pl.Series([reply["search_id"] for reply in replies]),
        doc_id=pl.Series([[hit["id"] for hit in reply["hits"]] for reply in replies], dtype=pl.List(pl.String)),
    )
    clicks = visit(pages, truth, STEADY_VISITORS, random).filter("clicked")
    post("/feedback", clicks.select("search_id", "doc_id", action=pl.lit("click")).to_dicts())
    return clicks["search_id"].n_unique() / day.height


def draw(curve: list[float], searches: int, path: Path) -> None:
    figure = Figure((6.5, 3), layout="constrained")
    title = f"Movies, {searches:,} simulated searches a day"
    axes = figure.add_subplot(title=title, xlabel="Night", ylabel="Test nDCG@10", axisbelow=True)
    axes.plot(curve, "o-", color="#0050a0", drawstyle="steps-post")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e8e8e8")
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    typer.run(main)
