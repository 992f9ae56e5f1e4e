"""Where an index on the cluster keeps what ltr asks about. Every request is built from these pieces, as data."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any, Protocol

from ltr.filters import Bound
from ltr.index.cluster.client import Json
from ltr.runtime.arrays import Floats
from ltr.runtime.lazy import lazy
from ltr.settings import Role
from ltr.text.identifiers import Phrase

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass
class Fetched:
    read_values: Callable[[], dict[str, Any]]  # most candidates are never shown, so most are never read
    vectors: Floats | None = None  # its title's, then each passage's
    packed: bytes = b""  # as `Packing` makes it

    @lazy
    def values(self) -> dict[str, Any]:
        """By column. A date is in microseconds from 1970."""
        return self.read_values()

    def cell(self, column: str, role: Role) -> Any:
        value = self.values.get(column)
        if role in ("keyword", "private"):
            return value or []
        return EPOCH + timedelta(microseconds=value) if role == "date" and value is not None else value


class Layout(Protocol):
    @property
    def only_ids(self) -> Json:
        """What to add to a search that wants nothing else."""

    @property
    def ties(self) -> list[Json]:
        """How to sort documents that are otherwise equal."""

    @property
    def any_document(self) -> Json:
        """It matches no nested passage. A k-NN filter that might is put to the passages, which have no other fields."""

    @property
    def vector_field(self) -> str: ...

    def id_of(self, hit: Json) -> str: ...

    def wanting(self, *, vectors: bool) -> Json:
        """What to add to a search whose hits go to `read`."""

    def read(self, hit: Json) -> Fetched: ...

    def term(self, term: str, weight: float = 1) -> Json: ...

    def clauses_of(self, term: str) -> int:
        """How many the cluster makes of it."""

    def phrase(self, phrase: Phrase) -> Json: ...

    def keywords(self, column: str, keys: tuple[str, ...]) -> Json: ...

    def within(self, column: str, bounds: tuple[Bound, ...], zone: str | None) -> Json:
        """With no `zone`, the bounds are numbers as `Fetched` has them."""

    def facet_field(self, column: str) -> str: ...

    def sort_field(self, column: str) -> str: ...


def any_of(queries: list[Json]) -> Json:
    return {"bool": {"should": queries, "minimum_should_match": 1}} if queries else {"match_none": {}}


def all_of(queries: list[Json]) -> Json:
    return {"bool": {"filter": queries}}


def none_of(query: Json) -> Json:
    return {"bool": {"must_not": query}}


def worth(query: Json, score: float) -> Json:
    return {"constant_score": {"filter": query, "boost": score}}


def among(ids: Any) -> Json:
    return {"ids": {"values": list(ids)}}


def as_numbers(bounds: tuple[Bound, ...], zone: tzinfo) -> dict[str, float]:
    return {
        name: (value.replace(tzinfo=zone) - EPOCH) / timedelta(microseconds=1) if isinstance(value, datetime) else value
        for name, value in bounds
    }
