import polars as pl
import pytest

import ltr
from ltr.features.events.ingest.ingest import ingest
from ltr.features.model.model import ModelManifest
from ltr.training.train import train

pytestmark = pytest.mark.slow

THINGS = [
    f"{a} {b}" for a in ("oak", "steel", "glass", "wool", "clay") for b in ("lamp", "desk", "rug", "vase", "bowl")
]


def judged(workspace):
    pl.DataFrame({"query": THINGS, "doc_id": THINGS, "grade": 1}).write_csv(workspace.root / "judgments.csv")
    ingest(workspace, [workspace.root / "judgments.csv"], judgments=True)
    return workspace


def found_first(workspace):
    searcher = ltr.load(workspace.root)
    return sum(searcher.search(thing)["hits"][0]["id"] == thing for thing in THINGS)


def test_a_few_judgments_tune_the_boosts(make_workspace):
    products = [{"id": thing, "title": thing, "body": "Sold by the pallet."} for thing in THINGS]
    guides = [{"id": f"on {thing}", "title": "Guide", "body": f"{thing}, {thing}"} for thing in THINGS]
    workspace = judged(make_workspace(products + guides))
    assert found_first(workspace) == 0

    trained = train(workspace)
    assert (trained.promoted, trained.kind, found_first(workspace)) == (True, "blend", len(THINGS))
    assert ModelManifest.read(workspace.models / trained.model).blend.boosts["title"] > 1


def test_a_cross_encoder_that_loses_is_dropped_and_replies_say_so(make_workspace):
    """The right document names its thing only past what the cross-encoder reads."""
    padding = "Sold by the pallet and shipped on request. " * 25
    products = [{"id": thing, "body": padding + f"{thing}. " * 6} for thing in THINGS]
    guides = [{"id": f"on {thing}", "body": f"A {thing} is a {thing} for the home. {padding}"} for thing in THINGS]
    models = {"encoder": "", "cross_encoder_budget_ms": 30_000}
    workspace = judged(make_workspace(products + guides, neural=True, models=models))

    trained = train(workspace)
    reply = ltr.load(workspace.root).search(THINGS[0])
    assert (reply["ranker"], found_first(workspace)) == ("blend", len(THINGS))
    assert "loses to the blend" in reply["degraded"][-1]
    assert reply["degraded"][-1] in trained.notes
