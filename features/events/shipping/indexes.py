"""The UBI indexes on the cluster: one of queries and one of events for each month."""

import time
from collections.abc import Iterator
from datetime import datetime
from typing import Literal

from ltr.errors import ClusterError
from ltr.index.cluster.client import PATIENT_SECONDS, Cluster, Json
from ltr.settings import ClusterSettings

UbiKind = Literal["queries", "events"]
KINDS: tuple[UbiKind, ...] = ("queries", "events")
POLL_SECONDS = 0.5
_IDS = ("application", "query_id", "client_id", "user_id", "session_id", "action_name")


class EventIndexes:
    def __init__(self, settings: ClusterSettings, seconds: float = PATIENT_SECONDS) -> None:
        self.cluster = Cluster(settings.hosts, seconds)
        self._settings = settings
        # Led by ltr, so that a pattern such as `products-*` over the user's own indexes cannot take these in.
        self._name = f"ltr-ubi-{settings.index}"

    def pattern(self, kind: UbiKind) -> str:
        return f"{self._name}+{kind}-*"

    def index_for(self, kind: UbiKind, document: Json) -> str:
        """By the event's own time, so that one which is sent again lands on itself."""
        return self.pattern(kind).replace("*", document["timestamp"][:7])

    def prepare(self) -> None:
        """Each document is stamped by the cluster's clock as it arrives, which is what collecting goes by."""
        stamp = {"processors": [{"set": {"field": "received", "value": "{{{_ingest.timestamp}}}"}}]}
        self.cluster.call("PUT", f"/_ingest/pipeline/{self._name}", stamp)
        fields = {name: {"type": "keyword"} for name in _IDS} | {
            **{name: {"type": "date"} for name in ("timestamp", "received")},
            "draw": {"type": "double"},
            "user_query": {"type": "keyword", "ignore_above": 1000},
            **{name: {"type": "object", "enabled": False} for name in ("query_attributes", "event_attributes")},
        }
        settings = {
            "number_of_shards": self._settings.shards,
            "auto_expand_replicas": f"0-{self._settings.copies}",
            "final_pipeline": self._name,
        }
        template = {"settings": settings, "mappings": {"dynamic": False, "properties": fields}}
        body = {"index_patterns": list(map(self.pattern, KINDS)), "priority": 500, "template": template}
        self.cluster.call("PUT", f"/_index_template/{self._name}", body)

    def is_prepared(self) -> bool:
        return bool(self.cluster.call("GET", f"/_index_template/{self._name}", allow=[404]))

    def scan(self, kind: UbiKind, query: Json) -> Iterator[Json]:
        self._refresh(kind)
        return self.cluster.scan(self.pattern(kind), {"query": query})

    def delete(self, kind: UbiKind, query: Json) -> None:
        self._refresh(kind)
        path = f"/{self.pattern(kind)}/_delete_by_query"
        options = {"conflicts": "proceed", "refresh": "true", "wait_for_completion": "false"}  # it may take hours
        task = self.cluster.call("POST", path, {"query": query}, allow=(), **options)["task"]
        state = self._finished(task)
        faults = ("failures", "timed_out", "version_conflicts")
        if "error" in state or any(state["response"][fault] for fault in faults):
            raise ClusterError(f"Not all of the cluster's {kind} were deleted. Run the command again.")

    def delete_before(self, kind: UbiKind, moment: datetime) -> None:
        for index in self.cluster.call("GET", f"/{self.pattern(kind)}/_alias"):
            if index < self.index_for(kind, {"timestamp": moment.isoformat()}):
                self.cluster.call("DELETE", f"/{index}")
        self.delete(kind, {"range": {"timestamp": {"lt": moment.isoformat()}}})

    def _finished(self, task: str) -> Json:
        while True:
            state: Json = self.cluster.call("GET", f"/_tasks/{task}")
            if state["completed"]:
                return state
            time.sleep(POLL_SECONDS)

    def _refresh(self, kind: UbiKind) -> None:
        self.cluster.call("POST", f"/{self.pattern(kind)}/_refresh")
