"""The one thing that OpenSearch and Elasticsearch spell differently: their own vector search."""

from typing import Literal

from ltr.errors import InputError
from ltr.index.cluster.client import Cluster, Json
from ltr.runtime.arrays import Floats

Knn = Literal["opensearch", "elasticsearch"]
FIELD_TYPES = ("knn_vector", "dense_vector")
PASSAGES = "passages"
NESTED_FIELD = "passages.vector"
CANDIDATES = 4  # for each neighbour wanted, which the graph search keeps in view
# The first releases that filter a search of nested vectors, and count each document once.
_SINCE = {"opensearch": (2, 12), "elasticsearch": (8, 11)}


def knn_of(cluster: Cluster) -> Knn | None:
    """Whose vector search the cluster has, if any."""
    about = cluster.call("GET", "/")
    if not isinstance(about, dict) or "version" not in about:
        raise InputError(f"{cluster.hosts[0]} is neither OpenSearch nor Elasticsearch. Check cluster.hosts.")
    maker: Knn = "opensearch" if about["version"].get("distribution") == "opensearch" else "elasticsearch"
    if tuple(map(int, about["version"]["number"].split(".")[:2])) < _SINCE[maker]:
        return None
    if maker == "elasticsearch":
        return maker
    plugins = cluster.call("GET", "/_cat/plugins", format="json")
    return maker if any(each["component"] == "opensearch-knn" for each in plugins) else None


def vector_mapping(knn: Knn, size: int) -> Json:
    vector: Json
    if knn == "elasticsearch":
        vector = {"type": "dense_vector", "dims": size, "index": True, "similarity": "cosine"}
    else:
        method = {"name": "hnsw", "engine": "lucene", "space_type": "cosinesimil"}
        vector = {"type": "knn_vector", "dimension": size, "method": method}
    return {"type": "nested", "properties": {"vector": vector}}


def nearest(knn: Knn, field: str, vector: Floats, depth: int, allowed: Json | None) -> Json:
    """A search's body. The filter applies during the search, so a tight one still finds `depth` documents."""
    values = vector.round(5).tolist()
    in_view = CANDIDATES * depth
    narrowed = {"filter": allowed} if allowed else {}
    if knn == "elasticsearch":
        search = {"field": field, "query_vector": values, "k": depth, "num_candidates": in_view}
        return {"size": depth, "knn": search | narrowed}
    query: Json = {"knn": {field: {"vector": values, "k": in_view} | narrowed}}
    if field == NESTED_FIELD:
        query = {"nested": {"path": PASSAGES, "query": query, "score_mode": "max"}}
    return {"size": depth, "query": query}
