"""Trees that learn from the real cross-encoder, on generated shops."""

import random

import pytest

import ltr
from ltr.errors import InputError
from ltr.features.model.assembly import assemble
from ltr.text.analyzer import phrase_of
from ltr.training.data.generated_queries import generate_queries
from ltr.training.distillation import distil

COLOURS = ["red", "blue", "green", "black", "white", "yellow"]
MATERIALS = ["steel", "wooden", "plastic", "glass"]
THINGS = ["kettle", "lamp", "chair", "table", "bowl", "clock", "vase", "shelf"]
LONG = "a thing for the kitchen that boils water fast and is made of steel with a warranty of two years"


@pytest.fixture(scope="module")
def distilled(indexed_shop, copy_of):
    """Live whatever the gate said, since this shop's blend leaves little to gain."""
    pipeline = ltr.Pipeline(copy_of(indexed_shop).root)
    ltr.load(pipeline.folder).search("lamp for reading", ranker="blend", log=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(distil, "QUERIES", 150)
        patch.setattr(distil, "DEPTH", 6)
        outcome = pipeline.train()
    pipeline.promote(outcome.model)
    return pipeline, outcome


@pytest.mark.slow
def test_they_go_live_where_the_blend_is_fooled_and_the_cross_encoder_is_not(make_workspace):
    """Each generated description is stuffed with other products' words."""
    draw = random.Random(0)
    names = [f"{colour} {material} {thing}" for colour in COLOURS for material in MATERIALS for thing in THINGS]
    rows = [{"title": name, "about": " ".join([draw.choice(names)] * 3)} for name in names]
    pipeline = ltr.Pipeline(make_workspace(rows, neural=True, bm25={"boosts": {"about": 3}}).root)

    def firsts(ranker):
        searcher = ltr.load(pipeline.folder)
        queries = [f"{colour} {thing}" for colour in COLOURS for thing in THINGS]
        titles = [searcher.search(query, ranker=ranker)["hits"][0]["fields"]["title"].split() for query in queries]
        return sum(set(query.split()) <= set(title) for query, title in zip(queries, titles, strict=True))

    outcome = pipeline.train()
    assert outcome.promoted, outcome.reason
    assert firsts("auto") > firsts("blend")


@pytest.mark.slow
def test_they_say_whose_labels_they_learnt_and_explain_their_scores(distilled):
    pipeline, outcome = distilled
    assert outcome.reason.endswith("the labels are the cross-encoder's")
    assert any("1 logged and 149 generated" in note for note in outcome.notes)
    reply = ltr.load(pipeline.folder).search("red lamp", explain=True)
    assert (reply["ranker"], reply["model"], reply["degraded"]) == ("lambdamart", outcome.model, [])
    for hit in reply["hits"][:3]:
        assert sum(hit["explain"]["contributions"].values()) == pytest.approx(hit["score"], abs=1e-4)


@pytest.mark.slow
def test_a_query_longer_than_they_learnt_goes_to_the_cross_encoder(distilled, copy_of, configure):
    workspace = configure(copy_of(distilled[0].workspace).root, models={"cross_encoder_budget_ms": 9000})
    reply = ltr.load(workspace.root).search(LONG)
    assert (reply["ranker"], "shorter queries" in reply["degraded"][0]) == ("cross-encoder", True)


@pytest.mark.slow
@pytest.mark.endurance
def test_clicks_replace_them(distilled, copy_of, day_of_clicks):
    pipeline = ltr.Pipeline(copy_of(distilled[0].workspace).root)
    pipeline.configure(models={"cross_encoder": ""})  # meeting it takes a minute
    day_of_clicks(pipeline.workspace, 0).write_csv(pipeline.folder / "clicks.csv")
    pipeline.ingest(pipeline.folder / "clicks.csv")
    outcome = pipeline.train()
    assert outcome.promoted and "against the live model" in outcome.reason
    assert assemble(pipeline.workspace).trained.most_terms is None


def test_with_no_cross_encoder_there_is_nothing_to_learn_from(make_workspace):
    with pytest.raises(InputError, match="nothing to learn from"):
        ltr.Pipeline(make_workspace(["red kettle"]).root).train()


@pytest.mark.parametrize("seed", range(3))
def test_generated_queries_use_only_searched_words(make_workspace, seed):
    rows = [
        {"title": "Red steel kettle", "about": "Boils fast. It has a filter.", "brand": "Acme", "supplier": "secretco"},
        {"title": "不锈钢保温杯", "about": "保温十二小时。", "brand": "虎牌", "supplier": "secretco"},
    ]
    columns = {"title": "title", "about": "text", "brand": "keyword", "supplier": "private"}
    index = assemble(make_workspace(rows, columns=columns)).retriever.index
    queries = generate_queries(index, 20, seed)
    assert len(set(queries)) == len(queries) > 10 and queries == generate_queries(index, 20, seed)
    assert all(index.document_frequency(term) for query in queries for term in phrase_of(query))
    assert {query.isascii() for query in queries} == {True, False}
