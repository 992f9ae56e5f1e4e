"""A request as the event log keeps it, so that training can replay it."""

import json
from typing import Literal

from ltr.ranking.messages import SearchRequest

# Who asked for a page: a caller with one of the service's keys, a program through `ltr.load`, or an ingested file.
Sender = Literal["public", "admin", "python", "file"]

# The query, the visitor's ids and the caller's scores have columns of their own, by which they are looked up.
_STORED_FIELDS = ("filters", "sort", "collapse", "diversity", "ranker", "cross_encoder")
_DEFAULTS = {name: SearchRequest.model_fields[name].default for name in _STORED_FIELDS}
# Set where the caller brought the candidates. Those that it showed are the page's results.
RERANKED = "rerank"


def stored_request(request: SearchRequest) -> str | None:
    """JSON that is equal for equal requests, or None for a plain search."""
    fields = {name: getattr(request, name) for name in _STORED_FIELDS}
    fields = {name: value for name, value in fields.items() if value not in (_DEFAULTS[name], {})}
    if request.attributes:
        fields["context"] = request.attributes
    if request.given is not None:
        fields[RERANKED] = True
    return json.dumps(fields, sort_keys=True, separators=(",", ":")) if fields else None


def restored_request(query: str, stored: str | None) -> SearchRequest:
    """Not validated again: a file's query may be longer than the service would take."""
    fields = json.loads(stored) if stored else {}
    fields.pop(RERANKED, None)
    return SearchRequest.model_construct(query=query, **fields)
