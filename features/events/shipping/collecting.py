"""From the cluster into the event log. The log takes each event once, so collecting may overlap and be repeated."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import islice
from typing import Literal

from pydantic import BaseModel

from ltr.features.events.feedback import Feedback, Seen
from ltr.features.events.log import EventLog
from ltr.features.events.privacy.erasure import without_forgotten
from ltr.features.events.shipping.indexes import KINDS, EventIndexes, UbiKind
from ltr.features.events.shipping.ubi_documents import claimed_client_id, event_of, page_of, time_of
from ltr.index.cluster.client import Json
from ltr.index.cluster.layout import all_of, among, any_of
from ltr.storage.atomic import read_record, write_record
from ltr.workspace import Workspace

BATCH = 2000  # a live service waits for the log while one is written
OVERLAP = timedelta(minutes=10)  # for a write that was stamped before the last collection, and finished after it


class CollectionMark(BaseModel, frozen=True):
    format: Literal[1] = 1
    until: dict[str, datetime] = {}  # by pattern of indexes: the latest arrival, on the cluster's clock


def collect(workspace: Workspace) -> int:
    """Return how many searches were new."""
    settings = workspace.settings.cluster
    log = EventLog(workspace.events)
    indexes = EventIndexes(settings)
    path = workspace.events / "collected.json"
    with log.store.lock():
        before = log.live.counts()[0]
        until = dict(read_record(path, CollectionMark, "delete it to collect everything again").until)
        for kind in KINDS:
            pattern = indexes.pattern(kind)
            wanted: list[Json] = [{"range": {"draw": {"lt": settings.collected_share}}}]
            if pattern in until:
                wanted.append({"range": {"received": {"gte": (until[pattern] - OVERLAP).isoformat()}}})
            for hits in _batches(indexes.scan(kind, all_of(wanted))):
                if forgotten := _store(log, kind, hits):
                    indexes.delete(kind, among(forgotten))
                latest = max(datetime.fromisoformat(hit["_source"]["received"]) for hit in hits)
                until[pattern] = max(latest, until.get(pattern, latest))
        # An event whose search arrived while the searches were being read is then met again next time.
        queries, events = map(indexes.pattern, KINDS)
        if queries in until and events in until:
            until[events] = min(until[events], until[queries])
        write_record(path, CollectionMark(until=until))
        return log.live.counts()[0] - before


def forget_on_cluster(workspace: Workspace, user_id: str) -> int:
    """Return how many searches were erased. Any that are still in a spool are deleted when they are collected."""
    indexes = EventIndexes(workspace.settings.cluster)
    theirs = any_of([{"term": {"user_id": user_id}}, {"term": {"client_id": claimed_client_id(user_id)}}])
    days: dict[str, set[str]] = {}  # by day, since session ids are often reused
    for event in (hit["_source"] for kind in KINDS for hit in indexes.scan(kind, theirs)):
        if event.get("session_id"):
            days.setdefault(event["timestamp"][:10], set()).add(event["session_id"])
    in_session = any_of([_sessions_on(day, sessions) for day, sessions in days.items()])
    # On a shared computer, the session may hold another person's events too.
    theirs = any_of([theirs, {"bool": {"filter": in_session, "must_not": {"exists": {"field": "user_id"}}}}])
    searches = [hit["_source"]["query_id"] for hit in indexes.scan("queries", theirs)]
    for kind in reversed(KINDS):
        indexes.delete(kind, any_of([theirs, {"terms": {"query_id": searches}}]))
    return len(searches)


def expire_on_cluster(workspace: Workspace, moment: datetime) -> None:
    for kind in KINDS:
        EventIndexes(workspace.settings.cluster).delete_before(kind, moment)


def _sessions_on(day: str, sessions: set[str]) -> Json:
    that_day = {"range": {"timestamp": {"gte": day, "lt": f"{day}||+1d"}}}
    return all_of([{"terms": {"session_id": list(sessions)}}, that_day])


def _batches(hits: Iterator[Json]) -> Iterator[list[Json]]:
    while batch := list(islice(hits, BATCH)):
        yield batch


def _store(log: EventLog, kind: UbiKind, hits: list[Json]) -> list[str]:
    """Return the ids of those that belong to forgotten people."""
    if kind == "queries":
        pages = {hit["_id"]: page_of(hit["_source"]) for hit in hits}
        kept_pages = without_forgotten(log, list(pages.values()), [])[0]
        log.live.record_collected(kept_pages, [], [])
        kept = set(map(id, kept_pages))
        return [name for name, page in pages.items() if id(page) not in kept]
    events = [(hit["_id"], event_of(hit["_source"]), time_of(hit["_source"])) for hit in hits]
    actions = {name: (event, at) for name, event, at in events if isinstance(event, Feedback)}
    kept_actions = without_forgotten(log, [], list(actions.values()))[1]
    log.live.record_collected([], kept_actions, [event for _, event, _ in events if isinstance(event, Seen)])
    kept = set(map(id, kept_actions))
    return [name for name, action in actions.items() if id(action) not in kept]
