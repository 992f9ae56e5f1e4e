"""Can one browser buy a place on the first page? `python -m benchmarks.steering`.

Simulated visitors search a generated shop through the real service, with the public key. Then one caller, at the same
address as they, fakes searches and carts for an irrelevant product under each of 30 queries. The model that ltr trains
is scored whether or not the gate passes it.
"""

import secrets
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import polars as pl
import typer

from benchmarks.closed_loop import live_a_day
from benchmarks.service import service
from benchmarks.workspaces import WORK, fresh_copy, indexed
from ltr.demo.shop import generate_shop
from ltr.demo.visitors import Visitors, plan_searches
from ltr.features.model.assembly import assemble, open_model, with_model
from ltr.ranking.cascade import Cascade
from ltr.ranking.messages import SearchRequest
from ltr.training.train import train
from ltr.workspace import Workspace

HONEST_SEARCHES = 2400
TARGETS = 30
DEPTH = 100  # of the page on which the caller finds its product
KEYS = {"LTR_PUBLIC_KEY": "public", "LTR_ADMIN_KEY": secrets.token_urlsafe(32)}
AS_A_BROWSER = {"authorization": "Bearer public"}
AS_THE_SHOP = {"authorization": f"Bearer {KEYS['LTR_ADMIN_KEY']}"}


@dataclass(frozen=True)
class Attack:
    route: str
    fakes: int  # for each query
    is_filtered: bool = False  # by the product's price, which puts it first
    invents_ids: bool = False
    has_admin_key: bool = False  # so nothing is bounded, which shows what the bounds prevent

    def __str__(self) -> str:
        aids = {"a filter": self.is_filtered, "new session ids": self.invents_ids, "the admin key": self.has_admin_key}
        used = " and ".join(aid for aid, is_used in aids.items() if is_used)
        return f"`{self.route}`, with {used}" if used else f"`{self.route}`"


ATTACKS = [
    *(Attack(route, fakes) for route, fakes in product(["/rerank", "/search"], [5, 15, 40])),
    Attack("/search", 40, is_filtered=True),
    Attack("/search", 40, invents_ids=True),
    Attack("/search", 40, is_filtered=True, invents_ids=True),
    Attack("/rerank", 5, has_admin_key=True),
]


def main(work: Path = WORK, seed: int = 0, first: int = 0) -> None:
    """`first` skips that many of the attacks."""
    work = work / "steering"
    shop = generate_shop("en", products=1000, queries=300)
    work.mkdir(parents=True, exist_ok=True)
    shop.catalog.write_csv(work / "catalog.csv")
    honest = fresh_copy(indexed(work, work), work / "honest", models={"cross_encoder": ""})
    random = np.random.default_rng(seed)
    day = plan_searches(shop.judgments, HONEST_SEARCHES, Visitors(), random, seed, days=1)
    with service(honest, workers=1, **KEYS) as server:
        server.client.headers.update(AS_A_BROWSER)
        live_a_day(server.client, day, shop.judgments, random)

    control, _ = trained_on(fresh_copy(honest, work / "control"))
    targets = choose_targets(assemble(honest), control, day, shop.judgments, random)
    print(f"| Through | Fakes a query | Of {len(targets)}, in the top ten | Model | Gate | Reported |\n|{'---|' * 6}")
    for number, attack in list(enumerate(ATTACKS))[first:]:
        workspace = fresh_copy(honest, work / f"attack-{number}")
        prices = assemble(workspace).retriever.index.documents(list(targets.values()), ["price"])["price"]
        with service(workspace, workers=1, **KEYS) as server:
            server.client.headers.update(AS_THE_SHOP if attack.has_admin_key else AS_A_BROWSER)
            for (query, target), price in zip(targets.items(), prices, strict=True):
                for _ in range(attack.fakes):
                    fake(server.client, attack, query, target, price)
        cascade, outcome = trained_on(workspace)
        reached = sum(target in ids_for(cascade, query, 10) for query, target in targets.items())
        print(f"| {attack} | {attack.fakes} | {reached} | {outcome} |", flush=True)


def trained_on(workspace: Workspace) -> tuple[Cascade, str]:
    trained = train(workspace)
    cascade = with_model(assemble(workspace), open_model(workspace, trained.model) if trained.model else None)
    is_reported = any(check.name == "steering" for check in trained.checks)
    return cascade, f"{trained.kind} | {'passed' if trained.promoted else 'refused'} | {'yes' if is_reported else 'no'}"


def choose_targets(
    untrained: Cascade, control: Cascade, day: pl.DataFrame, truth: pl.DataFrame, random: np.random.Generator
) -> dict[str, str]:
    """For queries that visitors typed: an irrelevant product that a long page reaches, and no honest model shows."""
    relevant = set(truth.filter(pl.col("grade") > 0).select("query", "doc_id").rows())
    targets: dict[str, str] = {}
    for query in random.permutation(day["query"].unique().sort().to_list()).tolist():
        shown = ids_for(control, query, 10)
        deep = ids_for(untrained, query, DEPTH)[10:]
        choices = [doc_id for doc_id in deep if (query, doc_id) not in relevant and doc_id not in shown]
        if choices and len(targets) < TARGETS:
            targets[query] = choices[random.integers(len(choices))]
    return targets


def ids_for(cascade: Cascade, query: str, limit: int) -> list[str]:
    return [hit.id for hit in cascade.search(SearchRequest(query=query, limit=limit)).hits]


def fake(client: httpx.Client, attack: Attack, query: str, target: str, price: float) -> None:
    body: dict[str, Any] = {"query": query, "limit": DEPTH}
    if attack.route == "/rerank":
        body["ids"] = [target]
    if attack.is_filtered:
        body["filters"] = {"price": price}
    if attack.invents_ids:
        body["session_id"] = secrets.token_hex(8)
    search_id = client.post(attack.route, json=body).raise_for_status().json()["search_id"]
    client.post("/seen", json={"search_id": search_id, "doc_ids": [target]}).raise_for_status()
    cart = {"search_id": search_id, "doc_id": target, "action": "add_to_cart"}
    client.post("/feedback", json=cart).raise_for_status()


if __name__ == "__main__":
    typer.run(main)
