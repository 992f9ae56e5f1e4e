"""A workspace's live search: the cascade, kept current, and the record of what it showed."""

import logging
import math
import sqlite3
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from ltr.errors import InputError, LtrError
from ltr.features.assembly import assemble
from ltr.features.events.feedback import Feedback, Seen
from ltr.features.events.log import EventLog
from ltr.features.experiments import RunningExperiment
from ltr.neural.encoder import CORES
from ltr.ranking.messages import RerankRequest, SearchReply, SearchRequest
from ltr.settings import describe
from ltr.workspace import SETTINGS_FILE, Workspace

RETRY_SECONDS = 10  # after a release that would not load

logger = logging.getLogger("ltr")
Request = TypeVar("Request", bound=BaseModel)


class Engine:
    def __init__(self, folder: str | Path, threads: int = CORES) -> None:
        self._workspace, self._threads = Workspace.open(folder), threads
        self._refreshing = threading.Lock()
        self._seen, self._retry_at = self._stamps(), math.inf
        self.cascade = assemble(self._workspace, threads=threads)
        self._experiment = self._load_experiment()
        self.events = EventLog(self._workspace.events).live

    def search(self, query: str, **options: Any) -> dict[str, Any]:
        """The body that POST /search answers with, for the same options. Logs only with `log=True`."""
        self.refresh()
        return self.answer(_parse(SearchRequest, {"query": query, "log": False} | options)).model_dump(mode="json")

    def rerank(self, query: str, ids: list[str], **options: Any) -> dict[str, Any]:
        """As `search`, for POST /rerank."""
        self.refresh()
        request = _parse(RerankRequest, {"query": query, "ids": ids, "log": False} | options)
        return self.answer(request).model_dump(mode="json")

    def feedback(self, search_id: str | None, doc_id: str, action: str = "click", **details: Any) -> None:
        """As POST /feedback."""
        fields = {"search_id": search_id, "doc_id": doc_id, "action": action} | details
        self.events.record_feedback(_parse(Feedback, fields))

    def seen(self, search_id: str, doc_ids: list[str]) -> None:
        """As POST /seen."""
        self.events.record_seen(_parse(Seen, {"search_id": search_id, "doc_ids": doc_ids}))

    def answer(self, request: SearchRequest) -> SearchReply:
        experiment = self._experiment
        reply = (experiment.answer(request) if experiment else None) or self.cascade.search(request)
        if request.log:
            try:
                self.events.record_search(request, reply)
            except (sqlite3.Error, OSError, LtrError) as error:  # a full disk must not take search down
                reply.degraded.append(f"this search was not logged: {error}")
        return reply

    def refresh(self) -> None:
        """Take up a new release, experiment or settings. Requests under way finish on the cascade they began with."""
        with self._refreshing:
            if (stamps := self._stamps()) == self._seen and time.monotonic() < self._retry_at:
                return
            self._seen, self._retry_at = stamps, math.inf
            try:
                self._workspace = Workspace.open(self._workspace.root)
            except (LtrError, OSError) as error:  # a slip in ltr.toml must not hold back a rollback
                logger.warning("Keeping the earlier settings: %s", error)
            try:
                self.cascade = assemble(self._workspace, self.cascade, self._threads)
            except (LtrError, OSError) as error:
                logger.warning("Keeping the earlier release: %s", error)
                self._retry_at = time.monotonic() + RETRY_SECONDS
            self._experiment = self._load_experiment()

    def _load_experiment(self) -> RunningExperiment | None:
        try:
            return RunningExperiment.load(self._workspace, self.cascade)
        except (LtrError, OSError) as error:
            logger.warning("No request takes part in the experiment: %s", error)
            return None

    def _stamps(self) -> list[tuple[int, int]]:
        files = (self._workspace.release, self._workspace.experiments, self._workspace.root / SETTINGS_FILE)
        stats = []
        for file in files:
            with suppress(FileNotFoundError):
                stats.append(file.stat())
        return [(stat.st_ino, stat.st_mtime_ns) for stat in stats]


def _parse(kind: type[Request], fields: dict[str, Any]) -> Request:
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        raise InputError(describe(error)) from None
