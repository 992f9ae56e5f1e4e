"""A leg that only this file knows takes part in every stage, on the embedded index and on a cluster."""

from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import pytest

from ltr.features.history import History
from ltr.features.matrix import compute_features
from ltr.features.model.assembly import assemble
from ltr.index.interface import TermSearch
from ltr.ranking.legs.leg import IdList
from ltr.ranking.messages import SearchRequest

GOODS = [
    ("lamp", "Desk lamp", "red"),
    ("tall-lamp", "Tall floor lamp", "red"),
    ("bulb", "Spare bulb", "red"),
    ("shade", "Linen shade", "red"),
    ("blue-torch", "Pocket torch", "blue"),
    ("red-torch", "Head torch", "red"),
    ("recalled", "Faulty torch", "red"),
    ("card", "RTX-4090 card", "red"),
]
ROWS = [dict(zip(["id", "title", "colour"], row, strict=True)) for row in GOODS]
VOTES = {"blue-torch": 16, "recalled": 12, "deleted": 10, "bulb": 8, "tall-lamp": 4, "shade": 2}
RED = {"colour": "red"}


@dataclass(frozen=True)
class VotesLeg:
    """It lists the same ids for any query."""

    votes: dict
    weight: float = 0
    name: str = "votes"

    def search(self, asked):
        return IdList(list(self.votes))

    def score(self, candidates):
        return np.array([self.votes.get(doc_id, 0) for doc_id in candidates.ids], float)


class TorchLeg:
    """It has the index search for a word that was not typed."""

    name = "torches"
    weight = 0

    def search(self, asked):
        return TermSearch({"torch": 1.0}, depth=5)

    def score(self, candidates):
        return np.isfinite(candidates.leg_ranks[self.name]).astype(float)


@pytest.fixture(scope="module", params=["embedded", "cluster"])
def shop(request, make_workspace):
    settings = {"columns": {"title": "title", "colour": "keyword"}, "rules": [{"action": "hide", "ids": ["recalled"]}]}
    if request.param == "embedded":
        yield SimpleNamespace(workspace=make_workspace(ROWS, **settings), requests=[], round_trips=0)
        return
    with request.getfixturevalue("proxy")() as proxy:
        cluster = {"hosts": proxy.hosts, "index": request.getfixturevalue("new_name")(), "timeout_ms": 60_000}
        workspace = make_workspace(ROWS, cluster=cluster, **settings)
        yield SimpleNamespace(workspace=workspace, requests=proxy.requests, round_trips=2)


@pytest.fixture
def plain(shop):
    return assemble(shop.workspace, serving=True)


def with_legs(cascade, *legs):
    return replace(cascade, retriever=cascade.retriever.with_legs(legs))


def scores(cascade, query="lamp", ranker="auto", filters=RED):
    reply = cascade.search(SearchRequest(query=query, ranker=ranker, filters=filters))
    return {hit.id: hit.score for hit in reply.hits}


def test_its_finds_are_recalled_under_the_filter_and_the_hide_rule(plain):
    cascade = with_legs(plain, VotesLeg(VOTES), TorchLeg())
    candidates = cascade.gather(SearchRequest(query="lamp", filters=RED))
    assert candidates.ids == ["lamp", "tall-lamp", "red-torch", "bulb", "shade"]
    assert candidates.recalled == 5
    assert candidates.leg_ranks["votes"].tolist() == [np.inf, 2, np.inf, 1, 3]
    assert candidates.trace.leg_hits == {"bm25": 2, "vector": 0, "votes": 3, "torches": 1}
    assert set(scores(cascade, filters=None)) == {*candidates.ids, "blue-torch"}
    assert "bulb" not in scores(cascade, "lamp -spare")


def test_all_legs_together_take_two_round_trips(shop, plain):
    cascade = with_legs(plain, VotesLeg(VOTES), TorchLeg())
    for _ in ("uncached", "cached"):
        shop.requests.clear()
        # Only the further legs can fill this page. One that is not full would go on to look for more matches.
        assert len(cascade.search(SearchRequest(query="lamp", filters=RED, limit=4)).hits) == 4
        assert len(shop.requests) == shop.round_trips


@pytest.mark.parametrize("ranker", ["rrf", "blend"])
def test_with_no_weight_it_adds_nothing_to_an_untrained_ranker(plain, ranker):
    before = scores(plain, ranker=ranker)
    assert scores(with_legs(plain, VotesLeg(VOTES)), ranker=ranker) == before


def test_with_a_weight_it_counts_in_both_fusions(plain):
    cascade = with_legs(plain, VotesLeg(VOTES, weight=0.25))
    assert scores(cascade, ranker="rrf") == pytest.approx(
        {"lamp": 0.5 / 61, "tall-lamp": 0.5 / 62 + 0.25 / 62, "bulb": 0.25 / 61, "shade": 0.25 / 63}
    )
    before = scores(plain)
    assert scores(cascade) == pytest.approx(
        {"lamp": before["lamp"], "tall-lamp": before["tall-lamp"] + 0.25 * 4 / 8, "bulb": 0.25, "shade": 0.25 * 2 / 8}
    )


def test_it_can_rank_alone(plain):
    cascade = with_legs(plain, VotesLeg(VOTES))
    candidates = cascade.gather(SearchRequest(query="desk tall", filters=RED))
    assert [candidates.ids[row] for row in cascade.rank(candidates, "votes").order] == ["bulb", "tall-lamp", "shade"]


def test_it_gets_three_features(plain):
    request = SearchRequest(query="lamp", filters=RED)
    before = compute_features(plain.gather(request), History())
    after = compute_features(with_legs(plain, VotesLeg(VOTES)).gather(request), History())
    columns = dict(zip(after.names, after.values.T.tolist(), strict=True))
    assert {name: values for name, values in columns.items() if name not in before.names} == {
        "leg.votes": [0, 4, 8, 2],
        "leg_over_best.votes": [0, 0.5, 1, 0.25],
        "leg_rank.votes": [4, 2, 1, 3],
    }


def test_explain_gives_every_legs_score_and_rank(plain):
    reply = with_legs(plain, VotesLeg(VOTES)).search(SearchRequest(query="lamp", filters=RED, explain=True))
    explained = {hit["id"]: hit["explain"] for hit in reply.model_dump()["hits"]}
    assert explained["tall-lamp"]["legs"] == {
        "bm25": {"score": explained["tall-lamp"]["bm25"], "rank": 2},
        "vector": {"score": 0, "rank": None},
        "votes": {"score": 4, "rank": 2},
    }


@pytest.mark.parametrize("query", ["zzzz", "mw3"])
def test_a_query_that_only_it_knows_finds_something(plain, query):
    assert scores(plain, query) == {}
    assert list(scores(with_legs(plain, VotesLeg(VOTES)), query)) == ["bulb", "tall-lamp", "shade"]
    assert scores(with_legs(plain, VotesLeg({"recalled": 1})), query) == {}


def test_an_exact_identifier_stays_above_its_finds(plain):
    cascade = with_legs(plain, VotesLeg(VOTES, weight=5))
    assert list(scores(cascade, "rtx-4090")) == ["card", "bulb", "tall-lamp", "shade"]
    assert list(scores(cascade, "rtx-4090", ranker="bm25")) == ["card"]


def test_copies_share_the_cache_but_not_each_others_finds(plain):
    first = plain.retriever.with_legs([VotesLeg({"bulb": 1}), TorchLeg()])
    second = first.with_legs([VotesLeg({"shade": 1})])
    assert not first.gather("lamp").trace.cached
    for retriever, added in ((second, ["shade"]), (plain.retriever, [])):
        candidates = retriever.gather("lamp")
        assert candidates.trace.cached
        assert candidates.ids == ["lamp", "tall-lamp", *added]


def test_an_empty_query_is_put_to_no_leg(plain):
    assert with_legs(plain, VotesLeg(VOTES)).retriever.gather("").ids == []


def test_two_legs_cannot_share_a_name(plain):
    with pytest.raises(ValueError, match="share a name"):
        plain.retriever.with_legs([VotesLeg(VOTES, name="bm25")])
