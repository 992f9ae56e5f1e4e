"""A workspace's live search: the cascade, kept current, and the record of what it showed."""

import logging
import math
import sqlite3
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ValidationError

from ltr.catalog.queue import Change, EditQueue, UnknownDocumentError, read_changes
from ltr.errors import DamagedIndexError, InputError, LtrError, RequestError
from ltr.features.events.connection import connect_events
from ltr.features.events.feedback import Feedback, Seen
from ltr.features.events.shown import DEEPEST_POSITION, Shown
from ltr.features.model.assembly import assemble
from ltr.features.popular import Popular, latest_popular
from ltr.features.suggestions.suggester import Suggester, SuggestReply, SuggestRequest
from ltr.index.manifest import standing_edits
from ltr.neural.packed import NotPackedError
from ltr.ranking.caller import Caller
from ltr.ranking.cascade import Cascade
from ltr.ranking.messages import RerankRequest, SearchReply, SearchRequest, SimilarRequest
from ltr.ranking.rules import Rules
from ltr.ranking.trace import Trace
from ltr.runtime.cores import CORES
from ltr.serving.bento.needs import require_packed_cross_encoder, require_packed_encoders
from ltr.serving.experiments.arms import RunningExperiment
from ltr.serving.order_cache import OrderCache
from ltr.settings import SETTINGS_FILE, Rule, describe
from ltr.workspace import Workspace

RETRY_SECONDS = 10  # after a release that would not load

logger = logging.getLogger("ltr")
Request = TypeVar("Request", bound=BaseModel)
Cells = Mapping[str, Any]  # by column


class Searcher:
    def __init__(self, folder: str | Path, threads: int = CORES) -> None:
        self._workspace = Workspace.open(folder)
        self._threads = threads
        self._refreshing = threading.Lock()
        self._seen = self._stamps()
        self._retry_at = math.inf
        self._deleted_ahead: set[str] | None = None  # in the releases that a Bento cannot take up, while there is one
        self._assembled = assemble(self._workspace, threads=threads, serving=True)
        self._live = self._with_experiment(self._without_deleted(self._assembled), None)
        self.damage: str | None = None  # to the index, since it was opened
        self._orders = OrderCache(self._workspace.order_cache)
        self._suggester = Suggester()
        self._popular = Popular()
        self._popular_stamp: tuple[int, int] | None = None
        self.events = connect_events(self._workspace).recorder

    @property
    def cascade(self) -> Cascade:
        return self._live[0]

    @property
    def sound_cascade(self) -> Cascade:
        if self.damage:
            raise DamagedIndexError(self.damage)
        return self.cascade

    @property
    def workspace(self) -> Workspace:
        return self._workspace

    def search(self, query: str, **options: Any) -> dict[str, Any]:
        """The body that POST /search answers with, for the same options. Logs only with `log=True`."""
        self.refresh()
        request = _parse(SearchRequest, {"query": query, "log": False} | options)
        return self.answer(request)[0].model_dump(mode="json")

    def rerank(self, query: str, ids: list[str], **options: Any) -> dict[str, Any]:
        """As `search`, for POST /rerank."""
        self.refresh()
        request = _parse(RerankRequest, {"query": query, "ids": ids, "log": False} | options)
        return self.answer(request)[0].model_dump(mode="json")

    def similar(self, doc_id: str, **options: Any) -> dict[str, Any]:
        """As `search`, for POST /similar."""
        self.refresh()
        request = _parse(SimilarRequest, {"id": doc_id, "log": False} | options)
        return self.answer(request)[0].model_dump(mode="json")

    def suggest(self, query: str, **options: Any) -> dict[str, Any]:
        """The body that POST /suggest answers with."""
        self.refresh()
        return self.suggestions(_parse(SuggestRequest, {"query": query} | options)).model_dump(mode="json")

    def document(self, doc_id: str) -> dict[str, Any]:
        """The body that GET /documents/{id} answers with."""
        self.refresh()
        return self.sound_cascade.document(doc_id, Caller()).model_dump(mode="json")

    def feedback(self, search_id: str | None, doc_id: str, action: str = "click", **details: Any) -> None:
        """As POST /feedback."""
        fields = {"search_id": search_id, "doc_id": doc_id, "action": action} | details
        self.events.record_feedback(_parse(Feedback, fields))

    def seen(self, search_id: str, doc_ids: list[str]) -> None:
        """As POST /seen."""
        self.events.record_seen(_parse(Seen, {"search_id": search_id, "doc_ids": doc_ids}))

    def edit(
        self,
        put: Mapping[str, Cells] = {},
        patch: Mapping[str, Cells] = {},
        delete: Sequence[str] = (),
        merge: Mapping[str, Cells] = {},
    ) -> None:
        """As POST /documents. A running service, or the next `ltr index`, makes the changes."""
        changes = [*self.checked("put", put), *self.checked("patch", patch), *self.checked("merge", merge)]
        self.enqueue(changes + [Change(doc_id=doc_id, action="delete") for doc_id in delete])

    def checked(self, action: Literal["put", "patch", "merge"], documents: Mapping[str, Cells]) -> list[Change]:
        """Changes that are not yet made."""
        self._workspace.require_editable()
        index = self.cascade.retriever.index
        catalog = self.cascade.settings.catalog
        ignored = dict.fromkeys(catalog.columns, "ignored")
        catalog = catalog.model_copy(update={"columns": ignored | index.signature.columns})
        changes = list(read_changes(action, documents, catalog))
        if own := index.signature.own_vectors:
            for change in changes:
                vector = change.fields.get(own.column)
                if vector and len(vector) != own.size:
                    raise RequestError(own.column, f"has {len(vector)} numbers in {change.doc_id!r}, not {own.size}")
        return changes

    def enqueue(self, changes: Sequence[Change]) -> None:
        queue = EditQueue(self._workspace.edit_queue)
        index = self.cascade.retriever.index
        try:
            queue.add(changes, index.__contains__, index.edits_applied)
        except UnknownDocumentError:  # it may have just left the queue, for an index that this worker has yet to load
            self.refresh()
            index = self.cascade.retriever.index
            queue.add(changes, index.__contains__, index.edits_applied)
        if any(change.action == "delete" for change in changes):
            self.refresh()

    def answer(
        self, request: SearchRequest, *, at: datetime | None = None, overloaded: bool = False
    ) -> tuple[SearchReply, Trace]:
        """The visitor's past is read as of `at`, which is logged, so that training can read just the same."""
        if self.damage:
            raise DamagedIndexError(self.damage)
        cascade, experiment = self._live
        if isinstance(request, SimilarRequest):
            request = cascade.with_similar(request, self._current_popular().clicked_with(request.id))
        at = at or datetime.now(UTC)
        candidates = cascade.gather(request, at)
        kept = self._orders.kept(request) if request.offset else None
        order = kept
        if order is None and experiment:
            order = experiment.order(request, candidates, overloaded=overloaded)
        if order is None:
            order = cascade.order(request, candidates, overloaded=overloaded)
        order = cascade.completed(request, candidates, order)
        reply = cascade.reply(request, candidates, order)
        if reply.more and order != kept:
            self._orders.keep(request, request.continues or reply.search_id, order)
        if request.log:
            try:
                with candidates.trace.timing("log"):
                    self.events.record_search(_shown(request, reply, at))
            except (sqlite3.Error, OSError, LtrError) as error:  # a full disk must not take search down
                reply.degraded.append(f"this search was not logged: {error}")
                reply.degraded_codes.append("not_logged")
                candidates.trace.fallbacks.append("not_logged")
        return reply, candidates.trace

    def suggestions(self, request: SuggestRequest) -> SuggestReply:
        return self._suggester.suggest(request, self.sound_cascade, self._current_popular())

    def _current_popular(self) -> Popular:
        """Read when it is first needed. Without it, suggestions and similar documents come from the catalog alone."""
        stamp = _stamp(self._workspace.popular)
        if stamp != self._popular_stamp:
            try:
                self._popular = Popular.read(latest_popular(self._workspace))
            except LtrError as error:
                logger.warning("What is popular cannot be read until `ltr nightly` counts it again: %s", error)
                self._popular = Popular()
            self._popular_stamp = stamp
        return self._popular

    def refresh(self) -> None:
        """Take up a new release, experiment, settings or deletion. Requests under way finish as they began."""
        with self._refreshing:
            stamps = self._stamps()
            is_due = time.monotonic() >= self._retry_at
            if stamps == self._seen and not is_due:
                return
            if stamps[:-1] != self._seen[:-1] or is_due:
                self._assemble_again()
            self._seen = stamps
            self._live = self._with_experiment(self._without_deleted(self._assembled), earlier=self._live[1])

    def _assemble_again(self) -> None:
        self._retry_at = math.inf
        try:
            workspace = Workspace.open(self._workspace.root)
            require_packed_cross_encoder(workspace.settings.models, self._workspace.settings.models)
            self._workspace = workspace
        except (LtrError, OSError) as error:  # a slip in ltr.toml must not hold back a rollback
            logger.warning("Keeping the earlier settings: %s", error)
        earlier = self._assembled
        try:
            assembled = assemble(self._workspace, earlier, self._threads, serving=True)
            require_packed_encoders(assembled.retriever.index.signature, earlier.retriever.index.signature)
            self._assembled = assembled
            self._deleted_ahead = None
        except NotPackedError as error:  # trying again cannot help
            logger.warning("Keeping the earlier release: %s", error)
            if self._deleted_ahead is None:
                self._deleted_ahead = set()
                self._assembled = replace(earlier, problems=(*earlier.problems, f"this is an earlier release: {error}"))
        except (LtrError, OSError) as error:
            logger.warning("Keeping the earlier release: %s", error)
            self._retry_at = time.monotonic() + RETRY_SECONDS

    def _without_deleted(self, cascade: Cascade) -> Cascade:
        """A deletion is hidden until an index has it, however long that takes."""
        index = cascade.retriever.index
        try:
            deleted = EditQueue(self._workspace.edit_queue).deleted(index.edits_applied)
            if self._deleted_ahead is not None:  # the queue lets go of what those releases have
                edits = standing_edits(self._workspace).by_id
                self._deleted_ahead.update(doc_id for doc_id, edit in edits.items() if edit.document is None)
                deleted += sorted(self._deleted_ahead)
        except LtrError as error:
            logger.warning("Deletions that are waiting cannot be read: %s", error)
            self._retry_at = time.monotonic() + RETRY_SECONDS
            return cascade
        if not deleted:
            return cascade
        rules = [*cascade.settings.rules, Rule(action="hide", ids=deleted)]
        return replace(cascade, rules=Rules(rules, cascade.settings.catalog.timezone, index.signature))

    def _with_experiment(
        self, cascade: Cascade, earlier: RunningExperiment | None
    ) -> tuple[Cascade, RunningExperiment | None]:
        try:
            return cascade, RunningExperiment.load(self._workspace, cascade, earlier)
        except (LtrError, OSError) as error:
            logger.warning("No request takes part in the experiment: %s", error)
            return cascade, None

    def _stamps(self) -> list[tuple[int, int] | None]:
        """The queue's is the last."""
        workspace = self._workspace
        return list(
            map(
                _stamp, [workspace.release, workspace.experiments, workspace.root / SETTINGS_FILE, workspace.edit_queue]
            )
        )


def _stamp(file: Path) -> tuple[int, int] | None:
    with suppress(FileNotFoundError):
        stat = file.stat()
        return stat.st_ino, stat.st_mtime_ns
    return None


def _shown(request: SearchRequest, reply: SearchReply, at: datetime) -> Shown:
    """What a browser's request stores is in proportion to its size."""
    ids = list(dict.fromkeys(hit.id for hit in reply.hits))  # within a budget, a document may have several passages
    experiment = reply.experiment
    if request.caller.is_browser and request.given is None:
        ids = ids[:DEEPEST_POSITION]
        if experiment and experiment.teams:
            experiment = experiment.model_copy(update={"teams": experiment.teams[:DEEPEST_POSITION]})
    return Shown(
        search_id=reply.search_id,
        at=at,
        request=request,
        ids=ids,
        ranker=reply.ranker,
        model=reply.model,
        experiment=experiment,
    )


def _parse(kind: type[Request], fields: dict[str, Any]) -> Request:
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        raise InputError(describe(error)) from None
