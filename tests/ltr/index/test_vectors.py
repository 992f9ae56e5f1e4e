from dataclasses import replace

import numpy as np
import pytest

from ltr.errors import LtrError
from ltr.features.model.assembly import assemble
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
