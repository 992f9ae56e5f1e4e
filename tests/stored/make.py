"""Packs a tiny workspace as this release stores it: `python -m tests.stored.make`. Run it once for each new format.

The shop is generated and its visitors are simulated. An archive that a release has made is never made again.
"""

import json
import re
import shutil
import tarfile
import tempfile
from pathlib import Path

import ltr
from ltr.catalog.setup import create_workspace, write_settings
from ltr.demo.shop import generate_shop
from ltr.demo.visitors import BEHAVIOURS, simulate
from ltr.features.events.ingest.ingest import ingest
from ltr.features.events.log import EventLog
from ltr.features.events.privacy.erasure import forget
from ltr.features.lifecycle.experiments import start_experiment, stop_experiment
from ltr.features.lifecycle.status import read_status
from ltr.features.model.assembly import assemble
from ltr.index.build.catch_up import catch_up
from ltr.index.build.update import update_index
from ltr.ranking.messages import SearchRequest
from ltr.releases import promote
from ltr.settings import Settings
from ltr.training.nightly import run_nightly
from ltr.workspace import Workspace

COUNTED = {"documents", "searches", "clicks", "judgments", "golden_judgments", "edits_waiting", "index", "model"}


def contents(workspace, queries):
    """What must be the same in every release that opens it."""
    cascade, log = assemble(workspace), EventLog(workspace.events)  # the index itself, whatever edits are waiting
    return read_status(workspace).model_dump(include=COUNTED) | {
        "sums": log.impressions().select("position", "clicked", "converted", "value").sum().row(0, named=True),
        "bm25": {
            query: [hit.id for hit in cascade.search(SearchRequest(query=query, ranker="bm25", limit=3)).hits]
            for query in queries
        },
    }


def ranked(workspace, queries):
    """The model's first pages. Another processor rounds the encoder's output differently, and may swap a few."""
    cascade = assemble(workspace)
    return {query: [hit.id for hit in cascade.search(SearchRequest(query=query)).hits] for query in queries}


def make(root):
    shop = generate_shop("en", products=150, queries=120)
    shop.catalog.write_csv(root / "catalog.csv")
    settings = create_workspace(root, root / "catalog.csv").settings.model_dump()
    settings["models"]["cross_encoder"], settings["nightly"]["sources"] = "", ["clicks.csv"]
    settings["training"]["registered_model"] = "shop"
    write_settings(
        root, Settings.model_validate(settings | {"rules": [{"action": "bury", "where": {"price": {"lt": 5}}}]})
    )
    update_index(workspace := Workspace.open(root))
    searcher, queries = ltr.load(root), shop.judgments["query"].unique(maintain_order=True).to_list()

    def page(query):
        return [hit["id"] for hit in searcher.search(query, ranker="bm25")["hits"]]

    simulate([page], shop.judgments, 700, BEHAVIOURS["shoppers"]).write_csv(root / "clicks.csv")
    shop.judgments.head(20).write_csv(root / "golden.csv")
    ingest(workspace, [root / "golden.csv"], judgments=True, golden=True)
    promote(workspace, run_nightly(workspace).trained.model, "promoted by hand")

    start_experiment(workspace, "bm25", "auto", "interleave", 0.5, "clicks")
    for user in ("kept", "forgotten"):
        reply = searcher.search(queries[0], user_id=user, log=True)
        searcher.feedback(reply["search_id"], reply["hits"][0]["id"], "purchase", value=12.5)
    searcher.feedback(None, reply["hits"][1]["id"], "purchase", user_id="kept", value=3)
    stop_experiment(workspace)
    forget(EventLog(workspace.events), "forgotten")
    first, second, third = page(queries[1])[:3]
    searcher.edit(patch={first: {"price": 999}}, delete=[second])
    catch_up(workspace)
    searcher.edit(delete=[third])
    return contents(workspace, queries[:5]) | {"ranked": ranked(workspace, queries[:40])}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        root, name = Path(folder), Path(__file__).with_name(f"{ltr.__version__}.tar.xz")
        expected = make(root)
        shutil.rmtree(root / "ltr-state" / "mlflow")  # which MLflow migrates itself
        (root / "expected.json").write_text(json.dumps(expected))
        with tarfile.open(name, "x:xz") as archive:
            archive.add(root, ".", filter=lambda each: None if re.search(r"\.lock$|\.cache|-shm$", each.name) else each)
