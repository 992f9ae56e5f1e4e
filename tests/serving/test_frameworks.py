"""The code of docs/frameworks.md, run with the real LangChain and LlamaIndex against the real service."""

import os
import re
import socket
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[2] / "docs" / "frameworks.md").read_text(encoding="utf-8")
CLIENT, LANGCHAIN, LLAMA_INDEX = re.findall(r"^```python\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)
KEY = "admin-key"
ANSWER = "To change the port, set PORT and restart."
MANUAL = [
    {"title": "Logging", "text": "Logs go to standard output, one line for each request.", "url": "/manual/logging"},
    {
        "title": "Listening",
        "text": "The gateway listens on port 8080. Change the port with --port.",
        "url": "/manual/port",
    },
    {
        "title": "Upgrading",
        "text": "Stop the gateway, replace its binary and start it again.",
        "url": "/manual/upgrade",
    },
]
OFF_TOPIC = "How do I bake sourdough bread?"


@pytest.fixture(scope="module")
def address(make_workspace, serve):
    workspace = make_workspace(
        MANUAL,
        columns={"title": "title", "text": "text", "url": "stored"},
        neural=True,
        models={"cross_encoder_budget_ms": 2000},
        api={"fields": ["title", "url"], "snippet": "text"},
    )
    with serve(workspace, workers=1, LTR_ADMIN_KEY=KEY, LTR_PUBLIC_KEY="public") as service:
        yield str(service.client.base_url).rstrip("/")


@pytest.fixture
def run_example(address, monkeypatch):
    """Runs a block after the page's client, and gives its variables. Nothing may call any other host."""
    for name in [name for name in os.environ if name.startswith(("LANGSMITH_", "LANGCHAIN_"))]:
        monkeypatch.delenv(name)  # they would switch tracing on
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("LTR_KEY", KEY)
    resolve = socket.getaddrinfo

    def resolve_loopback(host, *arguments, **options):
        assert host == "127.0.0.1"
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_loopback)
    variables = {"__name__": "example"}
    exec(CLIENT.replace("http://127.0.0.1:3000", address), variables)

    def run(block):
        exec(block, variables)
        return variables

    yield run
    variables["client"].close()


def test_langchain_retrieves_passages_and_reranks_texts(run_example):
    example = run_example(LANGCHAIN)
    first = example["passages"][0]
    assert "Change the port with --port." in first.page_content
    assert (first.metadata["doc_id"], first.metadata["source"].partition("#")[0]) == ("1", "/manual/port")
    assert [each.page_content for each in example["best"]] == [ANSWER]
    assert example["LtrRetriever"](options={"budget": 2000, "min_confidence": 0.5}).invoke(OFF_TOPIC) == []


def test_llama_index_retrieves_passages_and_reranks_texts(run_example):
    example = run_example(LLAMA_INDEX)
    first = example["passages"][0]
    assert "Change the port with --port." in first.text
    assert (first.metadata["doc_id"], first.metadata["source"].partition("#")[0]) == ("1", "/manual/port")
    assert [(each.text, each.score > 0.9) for each in example["best"]] == [(ANSWER, True)]
    assert example["LtrRetriever"](budget=2000, min_confidence=0.5).retrieve(OFF_TOPIC) == []


def test_llama_indexs_tei_reranker_works_as_the_page_spells_it(run_example):
    from llama_index.core.schema import NodeWithScore, TextNode

    spelling = re.search(r"`(TextEmbeddingInference\(.*\))`", PAGE)[1]
    imports = "from llama_index.postprocessor.tei_rerank import TextEmbeddingInference"
    reranker = run_example(f"{imports}\nreranker = {spelling}")["reranker"]
    nodes = [NodeWithScore(node=TextNode(text=text)) for text in ("Bananas are rich in potassium.", ANSWER)]
    ranked = reranker.postprocess_nodes(nodes, query_str="How do I change the port?")
    assert (ranked[0].text, [round(each.score) for each in ranked]) == (ANSWER, [1, 0])
