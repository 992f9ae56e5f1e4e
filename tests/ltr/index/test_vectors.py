from dataclasses import replace

import numpy as np
import pytest

from ltr.errors import LtrError
from ltr.features.model.assembly import assemble
from ltr.index.embedded.segments.codes import Codes, write_codes
from ltr.index.interface import Scope, VectorSearch


def test_the_vector_leg_equals_brute_force(indexed_shop):
    retriever = assemble(indexed_shop).retriever
    everything = retriever.index.listing["_id"].to_list()
    candidates = retriever.gather("something to boil water in", everything)
    leg = np.argsort(candidates.leg_ranks["vector"])[:50]
    assert candidates.cosine[leg] == pytest.approx(np.sort(candidates.cosine)[::-1][:50], abs=1e-5)


def test_a_vector_from_another_encoder_is_refused(indexed_shop):
    retriever = assemble(indexed_shop).retriever
    vector = retriever.encoder.encode_query("kettle")
    foreign = replace(vector, encoder=vector.encoder.model_copy(update={"weights": "retrained"}))
    with pytest.raises(LtrError, match="cannot be searched"):
        retriever.index.recall({"vector": VectorSearch(foreign, 10)}, Scope())


def test_a_long_document_is_found_by_its_ending(make_workspace, titles):
    minutes = "The committee reviewed the budget and approved the minutes of the last meeting. " * 80
    ending = "The volcano erupted at dawn, and molten lava poured down the mountain into the valley. " * 3
    documents = [
        {"title": "Notes A", "body": minutes},
        {"title": "Notes B", "body": minutes + ending},
        {"title": "Notes C", "body": "A quiet walk in the hills."},
    ]
    assert titles(make_workspace(documents, neural=True), "magma explosion", ranker="vector")[0] == "Notes B"


def test_cells_are_no_loss_to_a_filter_that_removes_just_the_nearest(tmp_path):
    """Generated clusters, of which each query's own is filtered out."""
    draw = np.random.default_rng(0)
    centres = draw.standard_normal((30, 24))
    cluster = draw.integers(30, size=6000)
    points = centres[cluster] + 0.3 * draw.standard_normal((6000, 24))
    points = (points / np.linalg.norm(points, axis=1, keepdims=True)).astype(np.float32)
    approximation = write_codes(tmp_path / "codes", points, points[:100], cells_from=0)
    codes = Codes(tmp_path / "codes", approximation)
    assert 0 < approximation.margin < 0.3
    for row in range(100, 130):
        for allowed in (np.ones(6000, bool), cluster != cluster[row]):
            nearest = np.argsort(-np.where(allowed, points @ points[row], -1))[:20]
            found = codes.search(points[row], approximation.shortlist, allowed, allowed.sum())
            assert (allowed[found].all(), np.isin(nearest, found).mean() >= 0.9) == (True, True)


def test_a_tight_filter_has_every_cell_read(tmp_path):
    """Generated points with no clusters, and a margin that would read only the nearest few cells."""
    draw = np.random.default_rng(0)
    points = draw.standard_normal((6000, 24)).astype(np.float32)
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    approximation = write_codes(tmp_path / "codes", points, points[:20], cells_from=0)
    codes = Codes(tmp_path / "codes", approximation.model_copy(update={"margin": 0.0}))
    allowed = draw.random(6000) < 0.3
    recalls = []
    for query in points[100:130]:
        nearest = np.argsort(-np.where(allowed, points @ query, -1))[:10]
        recalls.append(np.isin(nearest, codes.search(query, 60, allowed, allowed.sum())).mean())
    assert np.mean(recalls) > 0.85
