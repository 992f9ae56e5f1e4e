"""A real OpenSearch takes what `ltr export` writes."""

import json

import ltr
from ltr.index.cluster.client import Cluster


def test_it_loads_the_synonyms_and_the_suggestions(make_workspace, ingest_searches, hosts, new_name):
    settings = {"synonyms": [["tv", "tele vision"], ["c#", "a, b", "x => y", "#1"], ["?", "query"]]}
    workspace = make_workspace(["grey sofa", "macbook"], queries=settings | {"also_finds": {"laptop": ["macbook"]}})
    rewordings = [("couch", "", None), ("sofa", "0", "0")]
    ingest_searches(workspace, *((f"u{number}", *search) for number in range(5) for search in rewordings))
    pipeline = ltr.Pipeline(workspace.root)
    lines = pipeline.export("synonyms").path.read_text().splitlines()

    cluster, name = Cluster(hosts), new_name()
    analysis = {
        "filter": {"exported": {"type": "synonym_graph", "synonyms": lines}},
        "analyzer": {"search": {"tokenizer": "standard", "filter": ["lowercase", "exported"]}},
    }
    mappings = {"properties": {"suggest": {"type": "completion"}}}
    cluster.call("PUT", f"/{name}", {"settings": {"analysis": analysis}, "mappings": mappings})

    def expanded(text):
        reply = cluster.call("POST", f"/{name}/_analyze", {"analyzer": "search", "text": text})
        return {each["token"] for each in reply["tokens"]}

    assert (expanded("couch"), expanded("sofa")) == ({"couch", "sofa"}, {"sofa"})
    assert (expanded("laptop"), expanded("tv")) == ({"laptop", "macbook"}, {"tv", "tele", "vision"})
    assert (expanded("a"), expanded("x y")) == ({"a"}, {"c", "a", "b", "x", "y", "1"})

    suggestions = map(json.loads, pipeline.export("suggestions").path.read_text().splitlines())
    assert not cluster.write(
        [{"_index": name, "_id": each["input"], "_source": {"suggest": each}} for each in suggestions]
    )
    cluster.call("POST", f"/{name}/_refresh")
    asked = {"suggest": {"box": {"prefix": "so", "completion": {"field": "suggest"}}}}
    assert cluster.call("POST", f"/{name}/_search", asked)["suggest"]["box"][0]["options"][0]["text"] == "sofa"
