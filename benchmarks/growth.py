"""Whether cost stays in proportion as columns, rules and live events grow: `python -m benchmarks.growth`.

Everything is generated. Each time is a ratio of two medians from one run.
"""

import csv
import os
import random
import shutil
import subprocess
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import typer

import ltr
from benchmarks.service import LTR
from benchmarks.workspaces import WORK
from ltr.demo.shop import generate_shop
from ltr.features.events.feedback import Feedback
from ltr.features.events.log import EventLog
from ltr.features.events.shown import Shown
from ltr.features.history import History
from ltr.features.matrix import compute_features
from ltr.ranking.messages import SearchRequest

ATTRIBUTES = 600
RULES = 600
NO_MODELS = {"encoder": "", "cross_encoder": ""}  # which would hide the cost that is measured
SHOP = generate_shop("en", products=2000, queries=200)
QUERIES = SHOP.judgments["query"].unique(maintain_order=True).to_list()


def main(work: Path = WORK) -> None:
    work = work / "growth"
    shutil.rmtree(work, ignore_errors=True)
    print("| Measure | Result |\n|---|---|")
    many_attributes(work / "attributes")
    many_rules(work / "rules")
    many_events(work / "events")


def many_attributes(folder: Path) -> None:
    folder.mkdir(parents=True)
    draw = random.Random(0)
    words = " ".join(SHOP.catalog["title"]).split()
    with (folder / "catalog.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "title", *(f"attribute_{number}" for number in range(ATTRIBUTES))])
        for number, title in enumerate(SHOP.catalog["title"]):
            filled = {
                each: draw.choice(words) if each % 4 else draw.random() for each in draw.sample(range(ATTRIBUTES), 8)
            }
            writer.writerow([number, title, *(filled.get(each) for each in range(ATTRIBUTES))])
    for arguments in (["init", "catalog.csv"], ["index"]):
        process = subprocess.Popen([LTR, *arguments], cwd=folder, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise SystemExit(f"`ltr {arguments[0]}` failed.")
        print(f"| `ltr {arguments[0]}`, {ATTRIBUTES} sparse attributes | {usage.ru_maxrss / 1e6:.2f} GB |", flush=True)
    plain = shop_in(folder / "plain", models={"cross_encoder": ""})

    def search_with_features(searcher: Any, query: str) -> None:
        searcher.search(query, ranker="blend")
        compute_features(searcher.cascade.retriever.gather(query), History())

    wide, narrow = (typical(partial(search_with_features, ltr.load(each)), QUERIES) for each in (folder, plain.folder))
    print(f"| A search and its features with them, over the shop's own columns | {wide / narrow:.1f}x |", flush=True)


def many_rules(folder: Path) -> None:
    pipeline = shop_in(folder, models=NO_MODELS, recall={"cached_queries": 0})
    draw = random.Random(0)
    brands, categories, ids = (SHOP.catalog[name].drop_nulls().to_list() for name in ("brand", "category", "id"))
    without = typical(ltr.load(folder).search, QUERIES)

    def selection(number: int) -> dict[str, Any]:
        kinds: list[dict[str, Any]] = [
            {"where": {"brand": draw.choice(brands), "price": {"lt": draw.uniform(1, 20)}}},
            {"where": {"brand": draw.choice(brands), "category": draw.choice(categories)}},
            {"ids": [draw.choice(ids)]},
        ]
        return kinds[number % len(kinds)]

    for action in ("boost", "bury", "hide"):
        pipeline.configure(rules=[{"action": action} | selection(number) for number in range(RULES)])
        ratio = typical(ltr.load(folder).search, QUERIES) / without
        print(f"| A search with {RULES} `{action}` rules, over none | {ratio:.1f}x |", flush=True)


def many_events(folder: Path) -> None:
    pipeline = shop_in(folder, models=NO_MODELS)
    live = EventLog(pipeline.workspace.events).live
    start = datetime.now(UTC) - timedelta(days=1)
    ids = SHOP.catalog["id"][:10].to_list()
    request = SearchRequest(query="kettle")
    seconds = []
    for first in range(0, 500_000, 50_000):
        moments = {f"{number:032x}": start + number * timedelta(seconds=0.1) for number in range(first, first + 50_000)}
        pages = [Shown(name, at, request, ids) for name, at in moments.items()]
        clicks = [(Feedback(search_id=page.search_id, doc_id=ids[0], action="click"), page.at) for page in pages[::2]]
        live.record_reported(pages, clicks)
        seconds.append(typical(lambda _: pipeline.status(), range(9)))
    print(f"| `status` at 500,000 live searches, over 50,000 | {seconds[-1] / seconds[0]:.1f}x |")


def shop_in(folder: Path, **sections: Any) -> ltr.Pipeline:
    folder.mkdir(parents=True)
    SHOP.catalog.write_csv(folder / "catalog.csv")
    pipeline = ltr.Pipeline(folder)
    pipeline.init(folder / "catalog.csv")
    pipeline.configure(**sections)
    pipeline.index()
    return pipeline


def typical(work: Callable[[Any], object], inputs: Sequence[Any]) -> float:
    seconds = []
    for each in inputs:
        started = time.perf_counter()
        work(each)
        seconds.append(time.perf_counter() - started)
    return median(seconds)


if __name__ == "__main__":
    typer.run(main)
