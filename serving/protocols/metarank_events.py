"""Metarank's events, as its clients send them. Unknown keys are ignored."""

import json
import re
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, TypeVar
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from ltr.catalog.queue import Cell
from ltr.errors import RequestError
from ltr.features.events.request_fields import RequestFields
from ltr.features.events.schema import latest_plausible_time
from ltr.ranking.messages import MAX_IDS, MAX_SCORES, Name, RerankRequest, Score
from ltr.settings import Settings

MAX_EVENTS = 10_000
Parsed = TypeVar("Parsed")
_CONTENT = re.compile(r"\S")


class _Loose(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)


class NamedValue(_Loose):
    name: Name
    value: Cell


class _WithFields(_Loose):
    fields: list[NamedValue] | None = None

    @property
    def values(self) -> dict[str, Cell]:
        return {field.name: field.value for field in self.fields or ()}


class _Event(_WithFields):
    timestamp: datetime
    user: Name | Literal[""] | None = None
    session: Name | Literal[""] | None = None

    def moment(self, zone: ZoneInfo) -> datetime:
        stated = self.timestamp if self.timestamp.tzinfo else self.timestamp.replace(tzinfo=zone)
        if not datetime.fromtimestamp(0, UTC) <= stated <= latest_plausible_time():
            raise RequestError("timestamp", f"{stated.isoformat()} is in the future, or before 1970")
        return stated


class RankedItem(_WithFields):
    id: Name
    relevancy: Score | None = None

    @property
    def scores(self) -> dict[str, float]:
        """As in Metarank, `relevancy` is short for a field of that name, and the field stands if there are both."""
        values = {"relevancy": self.relevancy} | self.values
        return {name: value for name, value in values.items() if isinstance(value, int | float)}


class RankRequest(_Event):
    items: list[RankedItem] = Field(max_length=MAX_IDS)

    def as_rerank(self, settings: Settings, *, explain: bool = False) -> RerankRequest:
        """The items' numeric fields are the caller's scores, and the ranking's own hold its filters and attributes."""
        numbers = [item.scores for item in self.items]
        names = sorted({name for each in numbers for name in each})[:MAX_SCORES]
        own = self.values
        declared = RequestFields(own, settings)
        fields = {
            "filters": declared.filters_in(own),
            "context": declared.context_in(own),
            "query": _query_text(own.get("query")),
            "ids": [item.id for item in self.items],
            "scores": {name: [each.get(name) for each in numbers] for name in names},
            "user_id": self.user or None,
            "session_id": self.session or None,
        }
        return validated(_RERANK, fields | {"explain": explain, "log": False})


class RankingEvent(RankRequest):
    event: Literal["ranking"]
    id: Name


class Interaction(_Event):
    event: Literal["interaction"]
    id: Name
    type: str
    item: Name
    ranking: Name | Literal[""] | None = None


class Item(_Event):
    event: Literal["item", "metadata"]  # Metarank still takes its earlier name for the event
    item: Name


class User(_Event):
    event: Literal["user"]


Event = RankingEvent | Interaction | Item | User
EVENT: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="event")])
RANK_REQUEST = TypeAdapter(RankRequest)
_RERANK = TypeAdapter(RerankRequest)


def json_values(body: bytes) -> list[Any]:
    """One value, an array of them, or a stream. Metarank's clients need send no content type."""
    values: list[Any] = []
    decoder = json.JSONDecoder()
    try:
        text = body.decode("utf-8-sig")
        end = 0
        while len(values) <= MAX_EVENTS and (content := _CONTENT.search(text, end)):
            value, end = decoder.raw_decode(text, content.start())
            values += value if isinstance(value, list) else [value]
    except (ValueError, RecursionError) as error:
        raise RequestError("body", f"is not JSON in UTF-8 ({str(error)[:100]})") from None
    if len(values) > MAX_EVENTS:
        raise RequestError("body", f"has more than {MAX_EVENTS:,} events")
    return values


def validated(kind: TypeAdapter[Parsed], value: Any, place: str = "") -> Parsed:
    try:
        return kind.validate_python(value)
    except ValidationError as error:
        problem = error.errors()[0]
        field = ".".join(filter(None, map(str, [place, *problem["loc"]])))
        raise RequestError(field or "body", problem["msg"]) from None


def _query_text(query: Cell) -> str:
    if isinstance(query, list):
        return " ".join(map(str, query))
    return "" if query is None else str(query)
