"""A visitor's past on a replica: what every replica has sent to the cluster, in one round trip."""

from datetime import datetime
from typing import Any

from ltr.errors import ClusterError
from ltr.features.events.bots import real_id
from ltr.features.events.schema import micros
from ltr.features.events.shipping.indexes import KINDS, EventIndexes
from ltr.features.events.shipping.ubi_documents import SEEN, attributes_of, time_of
from ltr.features.events.visitor_history import LATEST_CLICKS, LATEST_PAGES, SESSION_MEMORY, USER_MEMORY, activities
from ltr.index.cluster.client import Json, shortfall_of
from ltr.index.cluster.layout import all_of, any_of
from ltr.ranking.context import Activity
from ltr.settings import ClusterSettings


class ClusterVisits:
    def __init__(self, settings: ClusterSettings) -> None:
        self._indexes = EventIndexes(settings, settings.timeout_ms / 1000)

    def before(self, moment: datetime, user_id: str | None, session_id: str | None) -> dict[str, Activity]:
        user = real_id(user_id)
        session = real_id(session_id)
        whose = []
        others = []  # on a shared computer, the session may hold another person's clicks too
        if user:
            whose.append(all_of([{"term": {"user_id": user}}, _between(moment - USER_MEMORY, moment)]))
            signed_in = {"exists": {"field": "user_id"}}
            others.append({"bool": {"filter": signed_in, "must_not": {"term": {"user_id": user}}}})
        if session:
            wanted = [{"term": {"session_id": session}}, _between(moment - SESSION_MEMORY, moment)]
            whose.append({"bool": {"filter": wanted, "must_not": others}})
        if not whose:
            return {}
        acted = {"exists": {"field": "action_name"}}
        pages, actions = self._latest(
            (LATEST_PAGES, {"bool": {"filter": any_of(whose), "must_not": acted}}),
            (LATEST_CLICKS, {"bool": {"filter": [any_of(whose), acted], "must_not": {"term": {"action_name": SEEN}}}}),
        )
        return activities(
            micros(moment),
            session,
            [(each["query_id"], each["query_response_hit_ids"]) for each in pages],
            list(map(_action, actions)),
        )

    def _latest(self, *wanted: tuple[int, Json]) -> list[list[Json]]:
        bodies = [
            {"size": size, "query": query, "sort": [{"timestamp": "desc"}], "track_total_hits": False}
            for size, query in wanted
        ]
        replies = self._indexes.cluster.search(",".join(map(self._indexes.pattern, KINDS)), bodies)
        if fault := next(filter(None, map(shortfall_of, replies)), None):
            raise ClusterError(f"Looking up a visitor's past {fault}.")
        return [[hit["_source"] for hit in reply["hits"]["hits"]] for reply in replies]


def _between(start: datetime, end: datetime) -> Json:
    return {"range": {"timestamp": {"gte": start.isoformat(), "lt": end.isoformat()}}}


def _action(event: Json) -> tuple[Any, ...]:
    doc_id = attributes_of(event)["object"]["object_id"]
    return (
        micros(time_of(event)),
        event.get("query_id") or "",
        doc_id,
        event["action_name"],
        event.get("session_id") or "",
    )
