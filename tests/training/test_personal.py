"""Simulated visitors who each like one colour, on searches and on lists with no query."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

import ltr
from ltr.features.events.ingest.ingest import ingest
from ltr.features.events.ingest.sources import undo_ingest
from ltr.features.events.log import EventLog
from ltr.features.events.privacy.erasure import forget
from ltr.features.history import History
from ltr.features.matrix import compute_features
from ltr.features.model.assembly import assemble
from ltr.features.model.model import Model
from ltr.ranking.messages import RerankRequest
from ltr.training.data.dataset import load_dataset
from ltr.training.data.pages import draw_pages
from ltr.training.data.replay import replay
from ltr.training.train import train

pytestmark = pytest.mark.slow

COLOURS, KINDS = ["red", "green", "blue", "black"], [f"thing{chr(97 + n // 8)}{chr(97 + n % 8)}" for n in range(40)]
RANDOM = np.random.default_rng(0)
CATALOG = [
    {
        "title": f"{kind} {['plain', 'fine', 'grand'][n % 3]}",
        "colour": COLOURS[n % 4],
        "rating": int(RANDOM.integers(1, 6)),
    }
    for kind in KINDS
    for n in range(12)
]
START = datetime.now(UTC) - timedelta(days=3)


@pytest.fixture(scope="module")
def shop(make_workspace):
    return make_workspace(
        CATALOG, columns={"title": "title", "colour": "keyword", "rating": "number"}, funnel={"browse": []}
    )


def add_log(workspace, *, lists=False, taste=True, rated=True, engine=False, pages=1600, day=0):
    random, rows = np.random.default_rng(day), []
    for page in range(pages):
        user, kind = random.integers(pages // 5), random.integers(len(KINDS))
        ids = random.choice(len(CATALOG), 12, replace=False) if lists else kind * 12 + random.permutation(12)
        at = START + timedelta(days=day, seconds=10 * page + lists)
        for position, doc in enumerate(ids, start=1):
            score, product = random.random(), CATALOG[doc]
            appeal = (product["rating"] / 5 if rated else 0.6) * (score if engine else 1)
            appeal *= 1 if not taste or product["colour"] == COLOURS[user % 4] else 0.2
            clicked = random.random() < appeal * position**-0.4
            rows.append(
                (f"{lists}{day}-{page}", at, "" if lists else KINDS[kind], doc, position, clicked, f"u{user}x", score)
            )
    names = ["search_id", "timestamp", "query", "doc_id", "position", "clicked", "user_id", "es"]
    pl.DataFrame(rows, names, orient="row").write_csv(workspace.root / "log.csv")
    ingest(workspace, [workspace.root / "log.csv"])
    return workspace


def colours(reply):
    return [CATALOG[int(hit["id"])]["colour"] for hit in reply["hits"]]


def live_model(workspace):
    return Model.read(workspace.models / assemble(workspace).trained.model)


@pytest.fixture(scope="module")
def personal(shop, copy_of):
    workspace = add_log(add_log(copy_of(shop)), lists=True)
    assert train(workspace).promoted
    return workspace


@pytest.mark.parametrize("query", [KINDS[0], ""])
def test_a_click_on_one_worker_moves_that_visitors_results_on_another(personal, copy_of, query):
    first, second = (ltr.load(root) for root in [copy_of(personal).root] * 2)
    before = second.search(query, session_id="new")
    assert (before["ranker"], before["hits"]) == ("lambdamart", second.search(query)["hits"])
    for kind in KINDS[1:4]:
        reply = first.search(kind, session_id="new", limit=12, log=True)
        first.feedback(reply["search_id"], reply["hits"][colours(reply).index("blue")]["id"])
    after = second.search(query, session_id="new", explain=True)
    assert colours(after)[:3].count("blue") >= 2
    assert all(sum(hit["explain"]["contributions"].values()) == pytest.approx(hit["score"]) for hit in after["hits"])
    assert second.search(query, session_id="another")["hits"] == before["hits"]


def test_ingested_clicks_count_until_they_are_forgotten_or_undone(personal, copy_of):
    workspace = copy_of(personal)
    searcher = ltr.load(workspace.root)
    anonymous = searcher.search("")["hits"]
    assert np.mean([colours(searcher.search("", user_id=f"u{n}x")).count(COLOURS[n % 4]) for n in range(20)]) > 7
    forget(EventLog(workspace.events), "u123x")
    assert searcher.search("", user_id="u123x")["hits"] == anonymous != searcher.search("", user_id="u2x")["hits"]
    assert not any(b"u123x" in path.read_bytes() for path in workspace.events.glob("*.sqlite*"))
    for _ in range(2):
        undo_ingest(workspace, None)
    assert searcher.search("", user_id="u2x")["hits"] == anonymous


def test_a_request_with_no_visitor_meets_the_trees_it_would_have_without_personalisation(personal, copy_of, configure):
    workspace = configure(copy_of(personal).root, training={"personalise": False})
    plain, live = Model.read(workspace.models / train(workspace).model), live_model(personal)
    for name, trees in live.parts.items():
        assert (list(trees.adjustments), plain.parts[name].adjustments) == (["visitor"], {})
    assert plain.trees.general.booster.model_to_string() == live.trees.general.booster.model_to_string()
    assert plain.lists.general.booster.model_to_string() == live.lists.general.booster.model_to_string()


def test_training_replays_the_features_that_were_served(personal, copy_of):
    workspace, random, served = copy_of(personal), np.random.default_rng(1), {}
    searcher = ltr.load(workspace.root)
    for number in range(30):
        who = [{"user_id": "u1x"}, {"user_id": "u1x", "session_id": "s"}, {"session_id": "s"}][number % 3]
        ids = [str(each) for each in random.choice(40, 9, replace=False)]
        request = RerankRequest(ids=ids, limit=5, scores={"es": random.random(9).tolist()}, **who)
        candidates = searcher.cascade.gather(request, at := datetime.now(UTC))
        reply, _ = searcher.answer(request, at=at)
        indices = [candidates.indices[hit.id] for hit in reply.hits]
        served[at] = [compute_features(candidates, History(), each).values[indices] for each in ("visitor", "engine")]
        searcher.feedback(reply.search_id, reply.hits[number % 5].id, "purchase" if number % 7 == 0 else "click")

    data = load_dataset(workspace, assemble(workspace))
    pages = [page for page in draw_pages(data.lists.shown, 10_000) if page.request.moment in served]
    assert len(pages) == len(served)
    for page in pages:
        candidates = replay(data.cascade, page.request, data.past)
        for subject, values in zip(("visitor", "engine"), served[page.request.moment], strict=True):
            np.testing.assert_array_equal(compute_features(candidates, History(), subject).values, values)


def test_no_visitor_feature_sees_the_click_it_predicts_or_a_later_one(personal):
    log = EventLog(personal.events)
    shown = log.impressions().filter(user_id="u3x")
    for at in shown["timestamp"].unique():
        earlier = shown.filter(pl.col("timestamp") < at, "clicked")["doc_id"].value_counts()
        assert {doc: met.clicks for doc, met in log.visitors.before(at, "u3x", None).items() if met.clicks} == dict(
            earlier.rows()
        )


def test_visitors_with_no_taste_get_no_adjustment_and_an_engines_scores_are_learnt(shop, copy_of, configure):
    workspace = add_log(configure(copy_of(shop).root, ingest={"scores": ["es"]}), taste=False, engine=True)
    trained = train(workspace)
    assert (trained.promoted, [note for note in trained.notes if "scores" in note]) == (
        True,
        ["for searches it uses the caller's scores"],
    )
    assert list(live_model(workspace).trees.adjustments) == ["engine"]
    twins = [str(n) for n in range(12) if CATALOG[n]["rating"] == CATALOG[0]["rating"]][:2]
    for scores in ([0.9, 0.1], [0.1, 0.9]):
        hits = ltr.load(workspace.root).rerank(KINDS[0], twins, scores={"es": scores})["hits"]
        assert hits[0]["id"] == twins[np.argmax(scores)]


def test_lists_clicked_by_position_alone_do_not_go_live_with_good_searches(shop, copy_of):
    workspace = add_log(add_log(copy_of(shop), taste=False), lists=True, taste=False, rated=False)
    trained = train(workspace)
    assert (trained.promoted, list(live_model(workspace).parts)) == (True, ["searches"])
    reply = ltr.load(workspace.root).rerank("", ["5", "3", "9"])
    assert (reply["ranker"], [hit["id"] for hit in reply["hits"]]) == ("given", ["5", "3", "9"])

    # Good lists later leave the search trees as they are.
    searches = live_model(workspace).trees.general.booster.model_to_string()
    assert train(add_log(workspace, lists=True, taste=False, day=1)).promoted
    assert live_model(workspace).trees.general.booster.model_to_string() == searches
    assert ltr.load(workspace.root).rerank("", ["5", "3", "9"])["ranker"] == "lambdamart"


def test_lists_whose_order_never_changes_are_not_learnt(shop, copy_of):
    workspace = add_log(copy_of(shop), taste=False, pages=400)
    fixed = pl.read_csv(workspace.root / "log.csv").with_columns(query=pl.lit(""), position=pl.col("doc_id") % 12 + 1)
    undo_ingest(workspace, None)
    fixed.write_csv(workspace.root / "log.csv")
    ingest(workspace, [workspace.root / "log.csv"])
    assert "only 0% of the results were shown away from their usual position" in train(workspace).reason


def test_a_damaged_record_of_visitors_degrades_the_reply_until_it_is_made_again(personal, copy_of):
    workspace = copy_of(personal)
    for path in workspace.events.glob("visitors.sqlite*"):
        path.write_bytes(b"junk" * 1000)
    searcher = ltr.load(workspace.root)
    assert searcher.search("", user_id="u2x")["degraded"] == ["the visitor's earlier clicks could not be read"]
    EventLog(workspace.events).visitors.catch_up()
    assert searcher.search("", user_id="u2x")["hits"] == ltr.load(personal.root).search("", user_id="u2x")["hits"]
