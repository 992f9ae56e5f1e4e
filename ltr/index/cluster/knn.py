"""The one thing that OpenSearch and Elasticsearch spell differently: their own vector search."""

from typing import Any, Literal

from ltr.errors import InputError
from ltr.index.cluster.client import Cluster, Json
from ltr.runtime.arrays import Floats

Knn = Literal["opensearch", "elasticsearch"]
FIELD_TYPES: dict[str, Knn] = {"knn_vector": "opensearch", "dense_vector": "elasticsearch"}
PASSAGES = "passages"
NESTED_FIELD = "passages.vector"
CANDIDATES = 4  # for each neighbour wanted, which the graph search keeps in view
LEAST_IN_VIEW = 100  # with fewer, it often misses even the nearest
MOST_IN_VIEW = 10_000  # that either allows
# Spaces that order any vectors by cosine, as ltr does; Elasticsearch's `dot_product` takes only unit vectors.
COSINE_SPACES = ("cosinesimil", "cosine", "dot_product")
UNIT_SPACES = ("l2", "innerproduct", "l2_norm", "max_inner_product")  # these do so if every vector has length 1
# The first releases that filter a search of nested vectors rightly, and count each document once. Before 2.19,
# OpenSearch could put one shard's rewriting of a filter to all the others (k-NN issue 2339).
_SINCE = {"opensearch": (2, 19), "elasticsearch": (8, 11)}


def maker_of(cluster: Cluster) -> Knn | None:
    """None for a release whose vector search cannot be relied on."""
    about = cluster.call("GET", "/")
    if not isinstance(about, dict) or "version" not in about:
        raise InputError(f"{cluster.hosts[0]} is neither OpenSearch nor Elasticsearch. Check cluster.hosts.")
    maker: Knn = "opensearch" if about["version"].get("distribution") == "opensearch" else "elasticsearch"
    return maker if tuple(map(int, about["version"]["number"].split(".")[:2])) >= _SINCE[maker] else None


def has_plugin(cluster: Cluster) -> bool:
    plugins = cluster.call("GET", "/_cat/plugins", format="json")
    return any(each["component"] == "opensearch-knn" for each in plugins)


def space_of(mapping: Json) -> str | None:
    """How a vector field measures nearness. None for another kind of field, or one whose trained model decides."""
    if mapping.get("type") == "dense_vector":
        return str(mapping.get("similarity", "cosine"))
    if mapping.get("type") != "knn_vector" or "model_id" in mapping:
        return None
    return str(mapping.get("space_type") or mapping.get("method", {}).get("space_type", "l2"))


def as_json(vectors: Floats) -> list[Any]:
    return list(vectors.astype(float).round(5).tolist())


def vector_mapping(knn: Knn, size: int) -> Json:
    vector: Json
    if knn == "elasticsearch":
        vector = {"type": "dense_vector", "dims": size, "index": True, "similarity": "cosine"}
        vector["index_options"] = {"type": "hnsw"}  # its default rounds to a byte, which reorders near neighbours
    else:
        method = {"name": "hnsw", "engine": "lucene", "space_type": "cosinesimil"}
        vector = {"type": "knn_vector", "dimension": size, "method": method}
    return {"type": "nested", "properties": {"vector": vector}}


def nearest(knn: Knn, field: str, vector: Floats, depth: int, allowed: Json | None) -> Json:
    """A search's body. The filter applies during the search, so a tight one still finds `depth` documents."""
    values = as_json(vector)
    in_view = min(max(CANDIDATES * depth, LEAST_IN_VIEW), MOST_IN_VIEW)
    narrowed = {"filter": allowed} if allowed else {}
    if knn == "elasticsearch":
        search = {"field": field, "query_vector": values, "k": depth, "num_candidates": in_view}
        return {"size": depth, "knn": search | narrowed}
    query: Json = {"knn": {field: {"vector": values, "k": in_view} | narrowed}}
    if field == NESTED_FIELD:
        query = {"nested": {"path": PASSAGES, "query": query, "score_mode": "max"}}
    return {"size": depth, "query": query}
