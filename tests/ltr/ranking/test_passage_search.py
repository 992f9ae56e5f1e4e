"""Passages and confidence, on a made-up manual of a gateway."""

import polars as pl
import pytest

import ltr
from ltr.errors import InputError, RequestError
from ltr.features.events.log import EventLog
from ltr.features.suggestions.suggester import SuggestRequest
from ltr.ranking.caller import Caller
from ltr.ranking.messages import SearchRequest

FILLER = "The gateway forwards each request to an upstream service, and records how long the answer took. " * 6
CODES = "".join(f"## GW-{code}\n\nThe gateway refused the request. Try again later.\n\n" for code in range(4100, 4130))
TLS = "## Renewing certificates\n\nA certificate expires after ninety days. Run `gw renew` to get a fresh one.\n\n"
TABLE = "| Setting | Default |\n|---|---|\n" + "".join(f"| option_{number} | {number} |\n" for number in range(200))
PAGES = {
    "errors": f"# Errors\n\n{FILLER}\n\n{CODES}",
    "tls": f"# Security\n\n{FILLER}\n\n---\n\n## Limits\n\nA client may send fifty requests a second.\n\n{TLS}",
    "tls-old": f"# Security, earlier\n\n## Ciphers\n\nWeak ones are off.\n\n{TLS.replace('ninety', 'sixty')}",
    "settings": f"# Settings\n\n{TABLE}",
    "staff": "# On call\n\n## Pager\n\nThe zephyrion certificate is renewed by hand.",
    "empty": None,
}
ROWS = [
    {"id": name, "title": name, "body": body, "groups": "staff" if name == "staff" else "all"}
    for name, body in PAGES.items()
]
COLUMNS = {"title": "title", "body": "text", "groups": "private"}


@pytest.fixture(scope="module")
def manual(make_workspace):
    return make_workspace(ROWS, columns=COLUMNS, neural=True, catalog={"passages": "body"}, api={"snippet": "body"})


@pytest.fixture(scope="module")
def searcher(manual):
    return ltr.load(manual.root)


@pytest.fixture
def plain(make_workspace):
    """With no neural model, and no column of passages."""
    return lambda **settings: make_workspace(ROWS, columns=COLUMNS, api={"snippet": "body"}, **settings)


def links(reply):
    return [hit["passage"]["link"] for hit in reply["hits"]]


@pytest.mark.parametrize("ranker", ["auto", "blend"])
@pytest.mark.parametrize(
    ("query", "link", "heading"),
    [
        ("GW-4117", "errors#gw-4117", "Errors > GW-4117"),
        ("why do I get GW-4103", "errors#gw-4103", "Errors > GW-4103"),
        ("how many calls per second are allowed", "tls#limits", "Security > Limits"),
    ],
)
def test_a_hit_has_its_best_passage_to_cite(searcher, ranker, query, link, heading):
    hits = searcher.search(query, passages=True, ranker=ranker)["hits"]
    assert (hits[0]["passage"]["link"], hits[0]["passage"]["heading"]) == (link, heading)
    for hit in hits:
        assert hit["passage"]["text"] == (PAGES[hit["id"]] or "")[hit["passage"]["start"] : hit["passage"]["end"]]
    assert "#" not in hits[0]["snippet"]


def test_any_text_column_gives_passages_even_for_a_pin_that_recall_missed(plain):
    workspace = plain(rules=[{"action": "pin", "ids": ["staff"]}])
    for options in ({"passages": True}, {"budget": 300}):
        assert links(ltr.load(workspace.root).search("GW-4117", **options))[:2] == ["staff#pager", "errors#gw-4117"]


def test_a_budget_is_kept_and_holds_no_passage_twice(searcher, monkeypatch):
    cross_encoder = searcher.cascade.reranker.load()
    read, score = [], cross_encoder.score
    monkeypatch.setattr(cross_encoder, "score", lambda query, texts: read.extend(texts) or score(query, texts))
    reply = searcher.search("renew an expired certificate", budget=400)
    texts = [hit["passage"]["text"] for hit in reply["hits"]]
    assert (reply["ranker"], reply["more"]) == ("cross-encoder", False)
    assert "gw renew" in texts[0]
    assert len(texts) > 1
    assert sum(map(len, texts)) <= 400
    assert sum("gw renew" in text for text in texts) == sum("gw renew" in text for (text,) in read) == 1


@pytest.mark.parametrize("budget", [100, 130, 250, 700])
def test_no_budget_is_exceeded(searcher, budget):
    hits = searcher.search("gateway certificate", budget=budget, ranker="blend")["hits"]
    assert 0 < sum(len(hit["passage"]["text"]) for hit in hits) <= budget


def test_entries_from_one_template_are_no_duplicates_if_each_was_asked_for(searcher):
    assert sorted(links(searcher.search("GW-4101 or GW-4122", budget=4000, limit=2))) == [
        "errors#gw-4101",
        "errors#gw-4122",
    ]


def test_a_table_over_the_budget_gives_the_rows_that_match(searcher):
    (hit,) = searcher.search("option_150", budget=200)["hits"]
    text = hit["passage"]["text"]
    assert "| option_150 | 150 |" in text.split("\n")
    assert (text[0], text[-1], len(text) <= 200) == ("|", "|", True)


def test_passages_come_only_from_the_column_that_callers_see(make_workspace, searcher):
    with pytest.raises(RequestError, match=r"api\.snippet"):
        ltr.load(make_workspace(ROWS, columns=COLUMNS).root).search("gateway", passages=True)
    with pytest.raises(RequestError, match="budget"):
        searcher.search("gateway", budget=500, offset=10)


def test_a_question_that_the_manual_does_not_answer_gets_no_answer(searcher):
    off_topic = searcher.search("How do I bake a loaf of bread in the oven", min_confidence=0.5, count=True)
    assert (off_topic["hits"], off_topic["total"], off_topic["confidence"] < 0.2) == ([], 0, True)
    assert searcher.search("How do I renew a certificate", min_confidence=0.5)["confidence"] > 0.8
    assert searcher.search("")["confidence"] is None


def test_a_rare_code_is_a_confident_answer_among_any_words(plain):
    searcher = ltr.load(plain().root)
    known, unknown = (searcher.search(f"{code} 是什么意思")["confidence"] for code in ("GW-4117", "ZQ-9917"))
    assert known > 0.5 > unknown


def test_the_confidence_of_a_rerank_is_about_the_callers_candidates(searcher):
    good, poor = (searcher.rerank("renew a certificate", [doc_id])["confidence"] for doc_id in ("tls", "settings"))
    assert good > 0.5 > poor


def test_a_pasted_stack_trace_is_cut_and_only_that_is_logged(manual, searcher):
    trace = '  File "/home/ann/app.py", line 7, in run\n    send()\n' * 300 + 'GatewayError: "GW-4111" refused'
    reply = searcher.search(trace, passages=True, log=True)
    assert (reply["corrected_query"], links(reply)[0]) == ("gateway error: GW-4111 refused", "errors#gw-4111")
    assert EventLog(manual.events).searches()["query"][-1] == "GatewayError: GW-4111 refused"
    with pytest.raises(InputError, match="100000"):
        searcher.search("a " * 60_000)


def test_a_key_for_some_groups_hides_the_rest_everywhere(searcher):
    def seen_by(group):
        caller = Caller("public", visible={"groups": [group, "all"]})
        requests = [SearchRequest(query="zephyrian certificate", budget=4000, count=True, log=False)]
        requests.append(SearchRequest(query="pager", passages=True, log=False))
        replies = [searcher.answer(request.sent_by(caller))[0].model_dump_json() for request in requests]
        return [*replies, searcher.suggestions(SuggestRequest(query="sta").sent_by(caller)).model_dump_json()]

    assert all("staff" in reply for reply in seen_by("staff"))
    assert not any("staff" in reply or "zephyrion" in reply for reply in seen_by("guests"))


def test_citations_and_readers_verdicts_are_feedback(plain):
    workspace = plain()
    searcher = ltr.load(workspace.root)
    reply = searcher.search("gateway certificate pager option_1", budget=20_000, log=True, session_id="s")
    told = {"errors": ["cite"], "tls": ["cite", "not_helpful"], "settings": ["not_helpful", "helpful"], "staff": []}
    for doc_id, actions in told.items():
        for action in actions:
            searcher.feedback(reply["search_id"], doc_id, action)
    shown = EventLog(workspace.events).impressions().filter(pl.col("doc_id").is_in(list(told))).sort("doc_id")
    assert shown.select("doc_id", "clicked", "carted").rows() == [
        ("errors", True, False),
        ("settings", True, True),
        ("staff", False, False),
        ("tls", False, False),
    ]
    with pytest.raises(RequestError, match="search_id"):
        searcher.feedback(None, "tls", "helpful", session_id="s")


def test_with_no_log_a_sheet_to_label_has_queries_from_the_passages(make_workspace):
    workspace = make_workspace(ROWS, columns=COLUMNS, catalog={"passages": "body"}, api={"snippet": "body"})
    sheet = ltr.Pipeline(workspace.root).sample(8)
    rows = pl.read_csv(sheet.path)
    assert sheet.queries == 8
    assert all(text in (PAGES[doc_id] or "") for doc_id, text in rows.select("doc_id", "text").drop_nulls().rows())


def test_an_exported_articles_html_keeps_its_headings(tmp_path):
    body = f"<p>{FILLER * 5}</p><h2 id='x1'>Refunds</h2><p>Ask within <b>ten</b> days.</p>"
    pl.DataFrame({"id": ["1"], "title": ["Help"], "body": [body]}).write_csv(tmp_path / "articles.csv")
    pipeline = ltr.Pipeline(tmp_path)
    pipeline.init(tmp_path / "articles.csv")
    pipeline.configure(models={"encoder": "", "cross_encoder": ""})
    pipeline.index()
    assert links(ltr.load(tmp_path).search("refunds", passages=True)) == ["1#x1"]
