"""What one worker process holds, and what it does between requests."""

import asyncio
import gc
import subprocess
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import TypeVar
from zoneinfo import ZoneInfo

from fastapi import Request
from filelock import FileLock, Timeout

from ltr.errors import ClusterError, DamagedError, LtrError
from ltr.features.events.shipping.spool import Spool
from ltr.features.insights.report import Insights, read_insights
from ltr.features.model.model import ModelManifest
from ltr.features.suggestions.suggester import SuggestReply, SuggestRequest
from ltr.filters import parse_filter
from ltr.index.document_text import titles_and_bodies
from ltr.index.interface import Scope
from ltr.index.manifest import edits_waiting
from ltr.ranking.cascade import Cascade
from ltr.ranking.messages import SearchReply, SearchRequest
from ltr.ranking.trace import Trace
from ltr.runtime.processes import python_running
from ltr.serving.background import run_forever
from ltr.serving.http.admission import Admission
from ltr.serving.http.refusals import RefusedError
from ltr.serving.index_watch import IndexWatch
from ltr.serving.prometheus import Metrics
from ltr.serving.replica.folder import Following
from ltr.serving.replica.starting import keep_following
from ltr.serving.searcher import Searcher
from ltr.text.analyzer import words_of

POLL_SECONDS = 0.5
Result = TypeVar("Result")


def is_quick(request: SearchRequest, cascade: Cascade) -> bool:
    """It takes milliseconds of processor time and waits for nothing, so others may queue behind it."""
    uses_cross_encoder = request.ranker == "cross-encoder" or request.cross_encoder or bool(request.budget)
    always_by_trees = cascade.trained.scorer is not None and cascade.trained.most_terms is None
    waits = cascade.retriever.index.is_remote or uses_cross_encoder
    return always_by_trees and not waits and not cascade.retriever.stages


class Worker:
    def __init__(self, folder: str, threads: int) -> None:
        gc.freeze()  # the libraries, which each full collection would otherwise pause a search to walk
        self.searcher = Searcher(folder, threads)
        concurrency = self.searcher.cascade.settings.api.concurrency
        self.admission = Admission(concurrency)
        # Quick searches would only take the core, and its caches, from each other. They must not wait for slow ones.
        self._quick_pool = ThreadPoolExecutor(min(threads, concurrency))
        self._slow_pool = ThreadPoolExecutor(concurrency)
        self._reading_log = threading.Lock()
        self.metrics = Metrics()
        self._follow_releases()
        with suppress(ClusterError):  # it may come back, and feedback is taken meanwhile
            warm_up(self.searcher)
        tasks: list[Callable[[], None]] = [self._follow_releases, IndexWatch(self.searcher).check]
        if self.searcher.workspace.is_replica:
            tasks += [self._watch_replica, partial(keep_following, self.searcher.workspace.root)]
        else:
            tasks.append(self._index_edits)
        for task in tasks:
            threading.Thread(target=run_forever, args=[task, POLL_SECONDS], daemon=True).start()

    async def answer(self, request: SearchRequest, at: datetime | None = None) -> tuple[SearchReply, Trace]:
        arrived = time.perf_counter()
        quick = is_quick(request, self.searcher.cascade)
        reply, trace = await self.run_in_slot(
            lambda busy: self.searcher.answer(request, at=at, overloaded=busy), quick=quick
        )
        self.metrics.observe(request, reply, trace, arrived)
        return reply, trace

    async def suggest(self, request: SuggestRequest) -> SuggestReply:
        arrived = time.perf_counter()
        reply = await self.run_in_slot(lambda _: self.searcher.suggestions(request))
        self.metrics.observe_suggestion(arrived)
        return reply

    def insights(self, days: int, limit: int) -> Insights:
        """One reading of the log at a time, since each takes seconds and much memory."""
        workspace = self.searcher.workspace
        if workspace.is_replica:
            raise RefusedError(404, None, "a replica has no log to read; ask where ltr trains")
        with self._reading_log:
            return read_insights(workspace, days, limit, self.searcher.cascade.retriever.index)

    async def run_in_slot(self, work: Callable[[bool], Result], *, quick: bool = False) -> Result:
        """`work` is told whether the worker is overloaded."""
        pool = self._quick_pool if quick else self._slow_pool
        try:
            async with self.admission.slot(self.searcher.cascade.settings.api.queue_ms) as overloaded:
                return await asyncio.get_running_loop().run_in_executor(pool, work, overloaded)
        except RefusedError:
            self.metrics.refused.inc()
            raise
        except ClusterError:
            self.metrics.cluster_failures.inc()
            raise

    def live_manifest(self) -> ModelManifest | None:
        with suppress(DamagedError):
            if model := self.searcher.cascade.trained.model:
                return ModelManifest.read(self.searcher.workspace.models / model)
        return None

    def _follow_releases(self) -> None:
        self.searcher.refresh()
        # Even with a trained model: a rollback may need it at any moment.
        self.searcher.cascade.reranker.load()
        manifest = self.live_manifest()
        self.metrics.model_age.set((datetime.now(UTC) - manifest.created).total_seconds() if manifest else 0)
        self.metrics.documents.set(len(self.searcher.cascade.retriever.index))

    def _watch_replica(self) -> None:
        self.metrics.replica_behind.set(bool(Following.read(self.searcher.workspace.root).problem))
        if isinstance(self.searcher.events, Spool):
            self.metrics.spool_age.set(self.searcher.events.oldest_seconds())

    def _index_edits(self) -> None:
        workspace = self.searcher.workspace
        waiting = edits_waiting(workspace)
        self.metrics.edits_waiting.set(waiting)
        if waiting:
            with suppress(Timeout), FileLock(workspace.state / "catch-up.lock", timeout=0):  # one worker is enough
                command = python_running("ltr.index.build.catch_up", workspace.root)
                done = subprocess.run(command, capture_output=True, text=True, check=False)
                if done.returncode:
                    raise LtrError(f"Edits are waiting: {done.stderr.strip()[-500:]}")


def worker_of(http: Request) -> Worker:
    worker: Worker = http.app.state.worker
    return worker


def warm_up(searcher: Searcher) -> None:
    """Load every compiled loop now, or on a new machine compile it, so that no visitor waits for one."""
    index = searcher.cascade.retriever.index
    ranker = "lambdamart" if searcher.cascade.trained.scorer else "blend"
    texts = (" ".join(pair) for pair in titles_and_bodies(index.sample(5, 0), index.signature))
    word = next((word for text in texts for word in words_of(text[:50])), "a")
    for query in (f'"{word}" code 2', word, "qzx", "qzxvw"):
        searcher.search(query, ranker=ranker)
    for column in index.signature.keywords[:1]:
        index.count(None, Scope(parse_filter({column: "a"}, {column: "keyword"}, ZoneInfo("UTC"))), [column], 1, ())
