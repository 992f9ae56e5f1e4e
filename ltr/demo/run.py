"""`ltr demo`: the commands that a user would run, on a generated shop with simulated visitors."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from ltr.catalog.setup import create_workspace, write_settings
from ltr.demo.shop import Shop, generate_shop
from ltr.demo.visitors import BEHAVIOURS, simulate
from ltr.errors import InputError
from ltr.features.events.ingest.ingest import ingest
from ltr.features.events.log import by_query_key
from ltr.features.lifecycle.verdicts import explain_training
from ltr.features.model.assembly import assemble, with_model
from ltr.index.build.update import update_index
from ltr.ranking.cascade import Cascade
from ltr.ranking.messages import Ranker, SearchRequest
from ltr.runtime.progress import note
from ltr.settings import SETTINGS_FILE, Language, QuerySettings
from ltr.training.counting import count_popular
from ltr.training.data.judged import judged_queries
from ltr.training.evaluation.probes import draw_probes, run_probes
from ltr.training.evaluation.runs import available_rankers, run_rankers
from ltr.training.evaluation.summary import summarise
from ltr.training.train import train
from ltr.workspace import Workspace

SEARCHES = 20_000
HELD_OUT_QUERIES = 200
CATALOG, CLICKS, JUDGMENTS = "generated-catalog.csv", "simulated-clicks.csv", "generated-judgments.csv"


@dataclass(frozen=True)
class DemoResult:
    workspace: Path
    queries: int
    ndcg: dict[Ranker, float]
    identifiers_first: tuple[float, float]  # before and after training
    verdict: str
    example: str


def run_demo(folder: Path, language: Language) -> DemoResult:
    """Run again, it picks up what is there, and deletes nothing."""
    shop = generate_shop(language)
    queries = shop.judgments["query"].unique(maintain_order=True)
    held_out = pl.col("query").is_in(queries.head(HELD_OUT_QUERIES).implode())
    workspace = _open_shop(folder, shop)
    shop.judgments.filter(held_out).write_csv(folder / JUDGMENTS)
    note("Indexing the generated catalog (ltr index)")
    update_index(workspace)
    live = assemble(workspace)
    before = with_model(live, None)

    def old_search(query: str) -> list[str]:
        return [hit.id for hit in before.search(SearchRequest(query=query, ranker="bm25")).hits]

    verdict = "The model from the last demo is live."
    if live.trained.model is None:
        note(f"Simulating {SEARCHES:,} searches on the shop's old search, plain BM25 (ltr ingest)")
        log = simulate([old_search], shop.judgments.filter(~held_out), SEARCHES, BEHAVIOURS["shoppers"])
        log.write_csv(folder / CLICKS)
        ingest(workspace, [folder / CLICKS])
        count_popular(workspace)
        note("Learning from the simulated clicks (ltr train)")
        trained = train(workspace)
        verdict = explain_training(trained.reason, trained.model, promoted=trained.promoted).summary

    after, judged = assemble(workspace, live), judged_queries(by_query_key(shop.judgments.filter(held_out)))
    summary = summarise(run_rankers(after, judged, available_rankers(after, cross_encoder=False), {}, 0))
    return DemoResult(
        workspace=folder,
        queries=len(judged),
        ndcg={ranker: scores.ndcg.mean for ranker, scores in summary.rankers.items()},
        identifiers_first=(_identifiers_first(before), _identifiers_first(after)),
        verdict=verdict,
        example=summary.wins[0].query if summary.wins else judged[0].text,
    )


def _open_shop(folder: Path, shop: Shop) -> Workspace:
    catalog = shop.catalog.write_csv().encode()
    if (folder / SETTINGS_FILE).exists():
        workspace = Workspace.open(folder)
        if not workspace.catalog.is_file() or workspace.catalog.read_bytes() != catalog:
            raise InputError(f"{folder} holds another catalog's workspace. Give the demo an empty folder with -C.")
        return workspace
    note(f"Generating a shop in {folder} (ltr init)")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / CATALOG).write_bytes(catalog)
    inferred = create_workspace(folder, folder / CATALOG).settings
    api = inferred.api.model_copy(update={"fields": [*inferred.api.fields, "rating", "stock"]})
    write_settings(folder, inferred.model_copy(update={"queries": QuerySettings(synonyms=shop.synonyms), "api": api}))
    return Workspace.open(folder)


def _identifiers_first(cascade: Cascade) -> float:
    probes = [probe for probe in draw_probes(cascade.retriever.index) if probe.kind == "identifier"]
    return run_probes(cascade, probes)["identifier"].first
