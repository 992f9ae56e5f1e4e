"""But for its scores and confidence, a reply is the same whether a hidden document exists or not."""

import pytest

import ltr
from ltr.features.model.assembly import assemble
from ltr.ranking.caller import Caller
from ltr.ranking.messages import RerankRequest, SearchRequest

COLUMNS = {"title": "title", "brand": "keyword", "state": "private", "aside": "text"}
SHOWN = [
    {"title": title, "brand": brand, "state": "live", "aside": "wholesaler"}
    for title, brand in [("blue kettle", "Acme"), ("steel kettle", "Bolt"), ("desk lamp", "Acme"), ("rm tool", "Bolt")]
]
SECRET = [
    {"title": title, "brand": "Secret", "state": "draft", "aside": ""}
    for title in ("Zephyrion kettle", "rm -tool desklamp", "kettle blue")
]
QUERIES = ["zephyrian", "zephyrion", "zephyrion kettle", "zephyrian kettle", '"kettle blue"', "rm -tool", "ketle"]
HIDING = {
    "a hide rule": ({"rules": [{"action": "hide", "where": {"state": "draft"}}]}, Caller("public")),
    "a key's filter": ({}, Caller("public", visible={"state": "live"})),
}


@pytest.fixture(scope="module", params=HIDING)
def replies(request, make_workspace):
    """To one request: from the catalog with the secrets, and from one without them."""
    settings, caller = HIDING[request.param]
    searchers = [ltr.load(make_workspace(rows, columns=COLUMNS, **settings).root) for rows in (SHOWN + SECRET, SHOWN)]

    def ask(asked):
        unequal = {"search_id": True, "took_ms": True, "confidence": True, "hits": {"__all__": {"score"}}}
        return [searcher.answer(asked.sent_by(caller))[0].model_dump(exclude=unequal) for searcher in searchers]

    assert [searcher.cascade.visible_documents(caller) for searcher in searchers] == [len(SHOWN)] * 2
    return ask


@pytest.mark.parametrize("query", QUERIES)
def test_corrections_matches_and_counts_reveal_nothing(replies, query):
    with_secrets, without = replies(SearchRequest(query=query, facets=["brand"], multi_select=True))
    assert with_secrets == without


@pytest.mark.parametrize("hiding", HIDING)
def test_a_hidden_word_completes_no_suggestion(make_workspace, hiding):
    settings, caller = HIDING[hiding]
    cascade = assemble(make_workspace(SHOWN + SECRET, columns=COLUMNS, **settings))
    words = cascade.retriever.words_in(cascade.scope_for(caller), cascade.retriever.index)
    assert (words.completions("zeph"), words.completions("des")) == ([], ["desk"])


def test_a_hidden_id_cannot_be_told_from_an_unknown_one(replies):
    with_secrets, without = replies(RerankRequest(query="kettle", ids=["4", "0", "nope"]))
    assert with_secrets == without
    assert [hit["id"] for hit in without["hits"]] == ["0"]


def test_a_correction_comes_only_from_a_column_that_callers_see(replies):
    corrected = [replies(SearchRequest(query=query))[0]["corrected_query"] for query in ("ketle", "wholesalar")]
    assert corrected == ["kettle", None]
