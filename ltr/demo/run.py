"""`ltr demo`: the commands that a user would run, on a generated shop with simulated visitors."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from ltr.catalog.setup import create_workspace, write_settings
from ltr.demo.shop import generate_shop
from ltr.demo.visitors import BEHAVIOURS, simulate
from ltr.errors import InputError
from ltr.features.assembly import assemble
from ltr.features.events.ingest import ingest
from ltr.features.events.log import by_query_key
from ltr.index.build import update_index
from ltr.progress import note
from ltr.ranking.cascade import Cascade
from ltr.ranking.messages import Ranker, SearchRequest
from ltr.settings import ApiSettings, Language, QuerySettings
from ltr.training.evaluation.probes import draw_probes, run_probes
from ltr.training.evaluation.runs import available_rankers, run_rankers
from ltr.training.evaluation.summary import summarise
from ltr.training.judged import judged_queries
from ltr.training.pipeline import train
from ltr.workspace import SETTINGS_FILE, Workspace

SEARCHES = 20_000
HELD_OUT_QUERIES = 200
CATALOG, CLICKS, JUDGMENTS = "generated-catalog.csv", "simulated-clicks.csv", "generated-judgments.csv"


@dataclass(frozen=True)
class DemoResult:
    workspace: Path
    queries: int
    ndcg: dict[Ranker, float]
    identifiers_first: tuple[float, float]  # before and after training
    promoted: bool
    reason: str
    example: str


def run_demo(folder: Path, language: Language) -> DemoResult:
    _clear_earlier_demo(folder)
    note(f"Generating a shop in {folder}")
    shop = generate_shop(language)
    shop.catalog.write_csv(folder / CATALOG)
    held_out = pl.col("query").is_in(
        shop.judgments["query"].unique(maintain_order=True).head(HELD_OUT_QUERIES).implode()
    )
    shop.judgments.filter(held_out).write_csv(folder / JUDGMENTS)

    note(f"ltr init {CATALOG}; ltr index")
    inferred = create_workspace(folder, folder / CATALOG).settings
    api = ApiSettings(fields=[*inferred.api.fields, "price", "rating", "stock"], snippet=inferred.api.snippet)
    write_settings(folder, inferred.model_copy(update={"queries": QuerySettings(synonyms=shop.synonyms), "api": api}))
    workspace = Workspace.open(folder)
    update_index(workspace)
    before = assemble(workspace)

    note(f"Simulating {SEARCHES:,} searches on the shop's old search, which is plain BM25")

    def old_search(query: str) -> list[str]:
        return [hit.id for hit in before.search(SearchRequest(query=query, ranker="bm25")).hits]

    simulate([old_search], shop.judgments.filter(~held_out), SEARCHES, BEHAVIOURS["shoppers"]).write_csv(
        folder / CLICKS
    )
    note(f"ltr ingest {CLICKS}; ltr train")
    ingest(workspace, [folder / CLICKS])
    trained = train(workspace)

    after, queries = assemble(workspace, before), judged_queries(by_query_key(shop.judgments.filter(held_out)))
    summary = summarise(run_rankers(after, queries, available_rankers(after, cross_encoder=False), {}, 0))
    return DemoResult(
        workspace=folder,
        queries=len(queries),
        ndcg={ranker: scores.ndcg.mean for ranker, scores in summary.rankers.items()},
        identifiers_first=(_identifiers_first(before), _identifiers_first(after)),
        promoted=trained.promoted,
        reason=trained.reason,
        example=summary.wins[0].query if summary.wins else queries[0].text,
    )


def _identifiers_first(cascade: Cascade) -> float:
    probes = [probe for probe in draw_probes(cascade.retriever.index) if probe.kind == "identifier"]
    return run_probes(cascade, probes)["identifier"].first


def _clear_earlier_demo(folder: Path) -> None:
    """Start again where the last demo was, and never touch anyone's own workspace."""
    folder.mkdir(parents=True, exist_ok=True)
    if (folder / SETTINGS_FILE).exists():
        earlier = Workspace.open(folder)
        if earlier.settings.catalog.path != CATALOG:
            raise InputError(f"{folder} is a workspace of your own. Give the demo an empty folder with -C.")
        with earlier.writing():
            shutil.rmtree(earlier.state)
            (folder / SETTINGS_FILE).unlink()
