"""A request as the event log keeps it, so that training can replay it."""

import json
import re
from collections.abc import Iterable
from typing import Any

from ltr.filters import BOUNDS
from ltr.ranking.messages import SearchRequest

# The query, the visitor's ids and the caller's scores have columns of their own, by which they are looked up.
_STORED_FIELDS = ("filters", "sort", "collapse", "diversity", "ranker", "cross_encoder")
_PLAIN = SearchRequest(query="")  # copying it is twenty times as fast as `model_construct`
_DEFAULTS = {name: SearchRequest.model_fields[name].default for name in _STORED_FIELDS}
# Set where the caller brought the candidates. Those that it showed are the page's results.
RERANKED = "rerank"
# From Python, a filter may hold a date.
_encode = json.JSONEncoder(sort_keys=True, separators=(",", ":"), default=str).encode
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?")
_FLAG_NUMBERS = ("0", "1")  # as numbers they also match `false` and `true`, which as text they do not


def stored_request(request: SearchRequest) -> str | None:
    """JSON that is equal for equal requests, or None for a plain search."""
    fields = {name: getattr(request, name) for name in _STORED_FIELDS}
    fields = {name: value for name, value in fields.items() if value not in (_DEFAULTS[name], {}, [])}
    if filters := {**request.caller.visible, **(request.filters or {})}:
        fields["filters"] = {column: _canonical(wanted) for column, wanted in filters.items()}
    if request.sort and len(request.sort) == 1:
        fields["sort"] = request.sort[0]
    if request.attributes:
        fields["context"] = request.attributes
    if request.given is not None:
        fields[RERANKED] = True
    return _encode(fields) if fields else None


def restored_request(query: str, stored: str | None) -> SearchRequest:
    """Not validated again: a file's query may be longer than the service would take."""
    fields = json.loads(stored) if stored else {}
    fields.pop(RERANKED, None)
    if isinstance(fields.get("sort"), str):
        fields["sort"] = [fields["sort"]]
    return _PLAIN.model_copy(update={"query": query, **fields})


def is_rerank(stored: str | None) -> bool:
    return RERANKED in json.loads(stored or "{}")


def merged_request(stored: Iterable[str]) -> str:
    """All that several records of one search say. Where they disagree the longest stands, in any order."""
    fields: dict[str, Any] = {}
    context: dict[str, str] = {}
    for text in sorted(stored, key=lambda text: (len(text), text)):
        fields |= json.loads(text)
        context |= fields.pop("context", {})
    if context:
        fields["context"] = context
    return _encode(fields)


def as_number(text: str) -> str | float:
    """The number that is spelt just so, or else the text: `80` is a number, and `007` is not."""
    if not _NUMBER.fullmatch(text):
        return text
    number = float(text) if "." in text else int(text)
    return number if str(number) == text and not text.endswith(".0") else text


def _canonical(wanted: Any) -> Any:
    """One spelling for the filters that select the same documents, since most files do not keep JSON's types."""
    if isinstance(wanted, dict):
        return {key: _canonical_bound(value) if key in BOUNDS else _canonical(value) for key, value in wanted.items()}
    if isinstance(wanted, list):
        distinct = {repr(value): value for value in map(_canonical, wanted)}
        values = [distinct[key] for key in sorted(distinct)]
        return values[0] if len(values) == 1 else values
    if isinstance(wanted, str) and wanted not in _FLAG_NUMBERS:
        return as_number(wanted)
    return wanted


def _canonical_bound(value: Any) -> Any:
    return as_number(str(value).removesuffix(".0")) if type(value) in (str, float) else value
