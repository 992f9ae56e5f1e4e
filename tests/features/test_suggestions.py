"""Suggestions and similar documents, from a small catalog and made-up searches."""

import pytest

import ltr
from ltr.errors import RequestError
from ltr.features.events.feedback import Feedback
from ltr.features.popular import Popular, latest_popular
from ltr.features.suggestions.suggester import SuggestRequest
from ltr.ranking.caller import Caller
from ltr.ranking.messages import SearchRequest
from ltr.training.counting import count_popular

TITLES = ["Red steel kettle", "Blue kettle", "Kettlebell 8 kg", "Garden kite", "Project Kestrel drone", "Tea towel"]
TITLES += ["不锈钢水壶", "静音空调", "小米手机"]
COLUMNS = {"title": "title", "tenant": "private", "note": "keyword"}


@pytest.fixture
def workspace(make_workspace):
    rows = [{"title": title, "tenant": "b" if "drone" in title else "a", "note": "kerosene"} for title in TITLES]
    return make_workspace(rows, columns=COLUMNS, api={"filters": []})


def texts(workspace, typed, **options):
    return [each["text"] for each in ltr.load(workspace.root).suggest(typed, **options)["suggestions"]]


def typed_by(count, query, doc_id, first=0):
    return [(f"u{first + number}", query, [doc_id], doc_id) for number in range(count)]


@pytest.mark.parametrize(
    ("typed", "first"),
    [
        ("ke", "kettle"),
        ("KETTLEB", "kettlebell 8 kg"),
        ("red s", "red steel kettle"),
        ("red ket", "red kettle"),
        ("ketl", "kettle"),
        ("gadren k", "garden kite"),
        ("towel ", "towel"),
        ("水", "水壶"),
        ("shuih", "水壶"),
        ("shui hu", "水壶"),
        ("水h", "水壶"),
        ("kongtiao", "空调"),
        ("xmsj", "小米手机"),
        ("不鏽", "不锈钢水壶"),
    ],
)
def test_the_catalog_completes_from_the_first_day(workspace, typed, first):
    assert texts(workspace, typed)[0] == first


def test_every_suggestion_finds_something_and_none_comes_from_a_closed_column(workspace):
    searcher = ltr.load(workspace.root)
    for typed in ("", "k", "t", "s", "red k", "blue ki"):
        for text in texts(workspace, typed, limit=20):
            assert searcher.search(text, count=True)["total"], text
    assert texts(workspace, "keros") == texts(workspace, "xqzv") == texts(workspace, "k" * 1000) == []


def test_what_many_clicked_leads_and_the_recent_counts_more(workspace, ingest_searches):
    ingest_searches(workspace, *typed_by(9, "kettle red", "0"))
    ingest_searches(workspace, *typed_by(6, "Kettle  Blue", "1"), day=20)
    assert texts(workspace, "ket")[:3] == ["kettle blue", "kettle red", "kettle"]


def test_what_is_rare_unclicked_misspelt_or_finds_nothing_is_not_suggested(workspace, ingest_searches):
    ingest_searches(
        workspace,
        *typed_by(2, "steel blue", "0"),
        *[("one", "steel kettle red", ["0"], "0")] * 20,
        *[(f"u{number}", "steel red kettle", ["0"], None) for number in range(9)],
        *typed_by(9, "steel ketle", "0"),
        *typed_by(9, "steamer", "0"),
    )
    suggestions = ltr.load(workspace.root).suggest("ste", limit=20)["suggestions"]
    assert {each["source"] for each in suggestions} == {"catalog"}


def test_a_query_that_many_typed_within_longer_ones_is_no_secret(workspace, ingest_searches):
    longer = [(f"u{number}", f"kettle red {word}", ["0"], "0") for number, word in enumerate(["big", "new", "tall"])]
    ingest_searches(workspace, *longer, *typed_by(1, "kettle red", "0", first=9))
    assert texts(workspace, "kettle r")[:1] == ["kettle red"]


def test_one_browser_cannot_pass_for_many_visitors(workspace):
    searcher = ltr.load(workspace.root)
    for number in range(30):
        caller = Caller("public", address="one" if number % 2 else f"address {number}")
        request = SearchRequest(query="kettle red" if number % 2 else "kettle blue", session_id=f"s{number}")
        reply, _ = searcher.answer(request.sent_by(caller))
        click = Feedback(search_id=reply.search_id, doc_id=reply.hits[0].id, action="click")
        searcher.events.record_feedback(click.sent_by(caller))
    count_popular(workspace)
    assert [each["text"] for each in searcher.suggest("kettle ")["suggestions"] if each["source"] == "searches"] == [
        "kettle blue"
    ]


def test_a_hidden_or_deleted_documents_words_are_not_suggested(workspace, ingest_searches):
    ingest_searches(workspace, *typed_by(6, "kestrel", "4"), *typed_by(6, "kestrel kite", "3"))
    searcher = ltr.load(workspace.root)

    def for_tenant(tenant):
        request = SuggestRequest(query="kes").sent_by(Caller("public", visible={"tenant": tenant}))
        return [each.text for each in searcher.suggestions(request).suggestions]

    assert (for_tenant("b")[0], for_tenant("a")) == ("kestrel", [])
    searcher.edit(delete=["4"])
    assert searcher.suggest("kes")["suggestions"] == searcher.suggest("project")["suggestions"] == []


def test_another_tenants_search_does_not_cost_a_phrase_of_ones_own_catalog(workspace, ingest_searches):
    ingest_searches(workspace, *typed_by(6, "garden kite", "4"))
    request = SuggestRequest(query="gar").sent_by(Caller("public", visible={"tenant": "a"}))
    suggestions = ltr.load(workspace.root).suggestions(request).suggestions
    assert {each.text: each.source for each in suggestions}.get("garden kite") == "catalog"


def test_forgetting_and_undoing_count_again(workspace, ingest_searches):
    pipeline = ltr.Pipeline(workspace.root)
    ingest_searches(workspace, *typed_by(3, "kettle red", "0"))
    ingest_searches(workspace, *typed_by(5, "kettle blue", "1", first=10))
    assert texts(workspace, "kettle ")[:2] == ["kettle blue", "kettle red"]
    pipeline.forget("u0")
    assert "kettle red" not in texts(workspace, "kettle ")
    pipeline.undo_ingest()
    assert "kettle blue" not in texts(workspace, "kettle ")


def test_damaged_counts_leave_the_catalogs_suggestions(workspace, ingest_searches):
    ingest_searches(workspace, *typed_by(5, "kettle red", "0"))
    next(workspace.popular.glob("*/queries.parquet")).write_bytes(b"damaged")
    assert texts(workspace, "ket")[0] == "kettle"
    count_popular(workspace)
    assert texts(workspace, "ket")[0] == "kettle red"


@pytest.mark.slow
def test_a_query_that_only_clicks_can_answer_is_suggested_once_they_do(
    plain_shop, copy_of, day_of_clicks, ingest_searches
):
    pipeline = ltr.Pipeline(copy_of(plain_shop).root)
    doc_id = ltr.load(pipeline.folder).search("kettle")["hits"][0]["id"]
    ingest_searches(pipeline.workspace, *typed_by(8, "qzx9", doc_id))
    assert texts(pipeline.workspace, "qz") == []
    day_of_clicks(pipeline.workspace, 0, searches=1500).write_csv(pipeline.folder / "clicks.csv")
    pipeline.ingest(pipeline.folder / "clicks.csv")
    pipeline.promote(pipeline.train().model)
    assert texts(pipeline.workspace, "qz") == ["qzx9"]
    assert ltr.load(pipeline.folder).search("qzx9")["hits"][0]["id"] == doc_id


def test_what_the_same_visitors_clicked_is_similar_too(workspace, ingest_searches):
    def similar():
        return [hit["id"] for hit in ltr.load(workspace.root).similar("0", limit=2)["hits"]]

    ingest_searches(workspace, *typed_by(9, "kettle", "0"), *typed_by(2, "towel", "5"))
    assert similar()[0] == "1" and "5" not in similar()
    ingest_searches(workspace, *typed_by(5, "towel", "5"))
    assert similar() == ["5", "1"]


def test_a_few_searches_in_an_hour_that_name_no_visitor_may_be_one_persons(workspace, tmp_path):
    times = {"kettle tea": ["09:01", "09:02", "09:03"], "kettle towel": ["09:01", "11:02", "15:03"]}
    rows = [f"{query},1,2026-01-05 {time}" for query in times for time in times[query]]
    (tmp_path / "clicks.csv").write_text("\n".join(["query,doc_id,timestamp", *rows]))
    ltr.Pipeline(workspace.root).ingest(tmp_path / "clicks.csv")
    assert Popular.read(latest_popular(workspace)).queries["text"].to_list() == ["kettle towel"]


@pytest.mark.parametrize("tenant", [None, ""])
def test_a_key_for_a_blank_tenant_is_refused(workspace, tenant):
    with pytest.raises(RequestError, match="blank"):
        ltr.Pipeline(workspace.root).key({"tenant": tenant})
    with pytest.raises(RequestError, match="its filter"):
        ltr.load(workspace.root).cascade.scope_for(Caller(visible={"tenant": tenant}))
