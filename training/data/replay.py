"""Logged requests, put again to the entry point that served them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

import polars as pl

from ltr.catalog.past import PastValues
from ltr.errors import RequestError
from ltr.features.events.requests import is_rerank, restored_request, stored_request
from ltr.filters import parse_filter
from ltr.ranking.candidates import Candidates
from ltr.ranking.cascade import Cascade
from ltr.ranking.context import EngineScores, Visitor
from ltr.ranking.messages import RerankRequest, SearchRequest


@dataclass(frozen=True)
class LoggedRequest:
    query: str
    stored: str | None = None  # the rest of it, as the event log keeps it
    moment: datetime | None = None  # None is now
    shown: Sequence[str] = ()
    user_id: str | None = None
    session_id: str | None = None
    scores: EngineScores = field(default_factory=EngineScores)

    @property
    def is_rerank(self) -> bool:
        """The caller brought the candidates, so serving ranks what was shown whether or not recall finds it."""
        return is_rerank(self.stored)


def replay(cascade: Cascade, logged: LoggedRequest, past: PastValues) -> Candidates:
    """The candidates as they were: with the prices, and the visitor's past, of that moment."""
    visitor_ids = {"user_id": logged.user_id, "session_id": logged.session_id}
    request = restored_request(logged.query, logged.stored).model_copy(update=visitor_ids)
    today = cascade.gather(request, logged.moment, logged.shown)

    def visitor_then() -> Visitor | None:
        if (visitor := today.context.visitor) is None:
            return None
        measures = past.at(logged.moment, visitor.ids, visitor.measures, today.signature.measures)
        return replace(visitor, measures=measures)

    context = replace(today.context, look_up=visitor_then, scores=logged.scores)
    return replace(today.as_of(logged.moment, past), context=context)


def with_replayable_requests(shown: pl.DataFrame, cascade: Cascade) -> pl.DataFrame:
    """Keep of each `request` what can still be asked, and add what training groups by.

    `scope` is the request without its context. Searches with one `scoped_key` have the same candidates. `lost_filter`
    marks those with a filter that today's columns cannot answer.
    """
    settings = cascade.settings
    roles = cascade.retriever.index.signature.columns

    def can_filter(column: str, wanted: object) -> bool:
        try:
            return bool(parse_filter({column: wanted}, roles, settings.catalog.timezone))
        except RequestError:
            return False

    rows = []
    for stored in shown["request"].drop_nulls().unique():
        logged = restored_request("", stored)
        filters = {column: wanted for column, wanted in (logged.filters or {}).items() if can_filter(column, wanted)}
        context = {name: value for name, value in logged.attributes.items() if name in settings.context.attributes}
        scoped = SearchRequest.model_construct(query="", filters=filters)
        if is_rerank(stored):
            scoped = RerankRequest.model_construct(query="", filters=filters, ids=[])
        whole = scoped.model_copy(update={"context": context})
        lost_filter = len(filters) < len(logged.filters or {})
        rows.append((stored, stored_request(whole), stored_request(scoped), bool(context), lost_filter))
    schema = {"logged": pl.String, "request": pl.String, "scope": pl.String}
    requests = pl.DataFrame(rows, schema | {"has_context": pl.Boolean, "lost_filter": pl.Boolean}, orient="row")
    joined = shown.rename({"request": "logged"}).join(requests, "logged", "left", maintain_order="left")
    return joined.drop("logged").with_columns(
        pl.col("has_context", "lost_filter").fill_null(False),
        scoped_key=pl.concat_str("key", "scope", separator="\t", ignore_nulls=True),
    )
