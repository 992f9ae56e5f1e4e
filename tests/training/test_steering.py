"""What one browser can put into a training, and what stays of a person in a model. All the searches are made up."""

from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

import ltr
from ltr.features.events.feedback import Feedback, Seen
from ltr.features.events.log import EventLog
from ltr.features.events.shown import Shown
from ltr.features.history import stored_name
from ltr.features.model.assembly import assemble
from ltr.features.model.model import Model
from ltr.ranking.caller import Caller
from ltr.ranking.messages import RerankRequest, SearchRequest
from ltr.training.data.checks import check_data
from ltr.training.data.dataset import load_dataset

START = datetime.now(UTC) - timedelta(hours=20)
IDS = [str(number) for number in range(30)]
ATTACKER = Caller("public", "a1")
THROUGH_A_PROXY = Caller("public", "local 00")


@pytest.fixture
def trial(make_workspace):
    """trial(fakes) adds (request, ids shown, id clicked) to 200 honest searches, and returns what training keeps."""
    workspace = make_workspace([f"lamp {number}" for number in IDS])

    def run(fakes, honest_caller=THROUGH_A_PROXY):
        live = EventLog(workspace.events).live
        honest = [
            (SearchRequest(query=f"lamp {n % 20}", session_id=f"s{n}").sent_by(honest_caller), IDS[:10], IDS[n % 3])
            for n in range(200)
        ]
        for number, (request, ids, clicked) in enumerate(honest + fakes):
            at = START + timedelta(seconds=number)
            click = Feedback(search_id=str(number), doc_id=clicked or "0", action="add_to_cart").sent_by(request.caller)
            seen = [Seen(search_id=str(number), doc_ids=[clicked])] if clicked and number >= len(honest) else []
            live.record_collected([Shown(str(number), at, request, ids)], [(click, at)] if clicked else [], seen)
        cascade = assemble(workspace)
        data = load_dataset(workspace, cascade)
        clicks = dict(data.searches.shown.group_by("doc_id").agg(pl.sum("clicked")).rows())
        assert clicks["0"] + clicks["1"] + clicks["2"] == 200
        return clicks, {check.name: check.level for check in check_data(data, cascade.retriever, None)}

    return run


@pytest.mark.parametrize("caller", [ATTACKER, THROUGH_A_PROXY])
def test_a_browsers_own_list_is_no_page_and_fails_no_check(trial, caller):
    unknown = [f"x{number}" for number in range(2000)]
    rerank = RerankRequest(query="lamp 1", ids=["25", *unknown[1:]]).sent_by(caller)
    clicks, checks = trial([(rerank, rerank.ids, "25")] * 11)
    assert ("25" in clicks, checks["unknown_documents"], checks["steering"]) == (False, "ok", "warning")


def test_a_flood_with_no_ids_fails_no_check(trial):
    _, checks = trial([(SearchRequest(query="lamp 1").sent_by(THROUGH_A_PROXY), IDS[:10], None)] * 1500)
    assert "failed" not in checks.values()


def test_visitors_behind_a_proxy_on_the_internet_all_count(trial):
    assert sum(trial([], honest_caller=Caller("public", "cdn"))[0].values()) == 200


def test_the_shops_own_list_is_a_page(trial):
    rerank = RerankRequest(query="lamp 1", ids=["25"]).sent_by(Caller("admin"))
    assert trial([(rerank, ["25"], "25")] * 4)[0]["25"] == 4


@pytest.mark.parametrize("caller", [ATTACKER, THROUGH_A_PROXY])
def test_a_deep_result_that_one_address_alone_was_shown_does_not_count_whatever_its_ids(trial, caller):
    requests = [SearchRequest(query="lamp 1", session_id=f"fake{n}").sent_by(caller) for n in range(15)]
    clicks, checks = trial([(request, IDS, "25") for request in requests])
    assert ("25" in clicks, "steering" in checks) == (False, caller is ATTACKER)


def test_a_deep_result_counts_once_for_each_of_several_addresses(trial):
    requests = [SearchRequest(query="lamp 1").sent_by(Caller("public", f"a{n % 3}")) for n in range(15)]
    clicks, checks = trial([(request, IDS, "25") for request in requests])
    assert (clicks["25"], "steering" in checks) == (3, False)


def test_one_address_gives_a_document_three_clicks_and_one_vote_however_it_asks(trial):
    requests = [SearchRequest(query=f"lamp {n % 10}", user_id=f"fake{n}").sent_by(ATTACKER) for n in range(40)]
    assert trial([(request, ["25"], "25") for request in requests])[0]["25"] == 3


@pytest.mark.slow
def test_a_query_that_only_a_forgotten_person_typed_leaves_every_copy_of_the_model(plain_shop, copy_of, day_of_clicks):
    pipeline = ltr.Pipeline(copy_of(plain_shop).root)
    log = day_of_clicks(plain_shop, 0)
    theirs = pl.col("search_id") == log.filter("clicked")["search_id"][0]
    secret = "kettle for ann lee"
    own = {"query": secret, "user_id": "ann", "session_id": "anns"}
    log = log.with_columns(pl.when(theirs).then(pl.lit(text)).otherwise(name).alias(name) for name, text in own.items())
    log.write_csv(pipeline.folder / "logs" / "0.csv")
    version = pipeline.nightly().model
    before = ltr.load(pipeline.folder).search("quiet fan")

    def copies():
        return [Model.read(path.parent) for path in pipeline.workspace.state.rglob("learnt.npz")]

    assert [stored_name(secret) in each.trees.history.clicks.pairs["query"] for each in copies()] == [True, True]
    learnt = len(copies()[0].sources.searches)
    pipeline.forget("ann")
    assert [stored_name(secret) in each.trees.history.clicks.pairs["query"] for each in copies()] == [False, False]
    assert [len(each.sources.searches) for each in copies()] == [learnt - 1] * 2
    after = ltr.load(pipeline.folder).search("quiet fan")
    assert (after["model"], after["hits"][0]["id"]) == (version, before["hits"][0]["id"])
