"""Prometheus metrics. BentoML's /metrics adds up every worker's."""

import time
from functools import cache
from typing import Any, Final

from ltr.ranking.messages import SearchReply, SearchRequest
from ltr.ranking.trace import Trace

SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.25, 0.5, 1, 2.5)
_RERANKER_FAILURES = ("cross_encoder_timeout", "cross_encoder_failed", "cross_encoder_missing")


class Metrics:
    def __init__(self) -> None:
        # Only now: imported before BentoML has named its shared folder, it would count for one process alone.
        from prometheus_client import Counter, Gauge, Histogram

        self._searches = Counter("ltr_searches", "Searches answered.", ["ranker"])
        self._texts = Counter("ltr_text_reranks", "Requests to rerank texts that the caller sent.", ["ranker"])
        self._seconds = Histogram("ltr_stage_seconds", "Time in each stage, and in all.", ["stage"], buckets=SECONDS)
        self._leg_hits = Histogram(
            "ltr_leg_hits", "Candidates from a leg.", ["leg"], buckets=(0, 1, 5, 10, 25, 50, 100)
        )
        self._empty = Counter("ltr_zero_results", "First pages with no hit.")
        self._fallbacks = Counter("ltr_fallbacks", "Reasons why a reply was degraded.", ["reason"])
        self._failures = Counter("ltr_reranker_failures", "The cross-encoder was missing, failed or ran out of time.")
        tenths = [step / 10 for step in range(1, 11)]
        self._similarity = Histogram("ltr_top_similarity", "The best cosine of each search.", buckets=tenths)
        self._cache = Counter("ltr_recall_cache", "Look-ups in the recall cache.", ["result"])
        self.feedback = Counter("ltr_feedback", "Feedback acknowledged.", ["action"])
        self.feedback.labels("click")  # at zero, so that an alert can see that none has come
        self.refused = Counter("ltr_overload_refusals", "Searches turned away with a 503.")
        live: Final = "livemostrecent"
        self.model_age = Gauge(
            "ltr_model_age_seconds", "Since the live model was trained; 0 if none.", multiprocess_mode=live
        )
        self.documents = Gauge("ltr_documents", "In the live index.", multiprocess_mode=live)
        self.edits_waiting = Gauge(
            "ltr_edits_waiting", "Acknowledged, but not in the index yet.", multiprocess_mode=live
        )
        self.replica_behind = Gauge("ltr_replica_behind", "1 while it cannot follow MLflow.", multiprocess_mode=live)
        self.spool_age = Gauge("ltr_spool_age_seconds", "Of a replica's oldest unsent event.", multiprocess_mode=live)
        self.cluster_failures = Counter("ltr_cluster_failures", "Searches that the cluster did not answer.")

    def observe_texts(self, ranker: str, arrived: float) -> None:
        self._texts.labels(ranker).inc()
        self._seconds.labels("texts").observe(time.perf_counter() - arrived)

    def observe_suggestion(self, arrived: float) -> None:
        _labelled(self._seconds, "suggest").observe(time.perf_counter() - arrived)

    def observe(self, request: SearchRequest, reply: SearchReply, trace: Trace, arrived: float) -> None:
        _labelled(self._searches, reply.ranker).inc()
        waits = {"queue": trace.started - arrived, "total": time.perf_counter() - arrived}
        for stage, seconds in (trace.seconds | waits).items():
            _labelled(self._seconds, stage).observe(seconds)
        for leg, hits in trace.leg_hits.items():
            _labelled(self._leg_hits, leg).observe(hits)
        if not reply.hits and not request.offset:
            self._empty.inc()
        for reason in trace.fallbacks:
            self._fallbacks.labels(reason).inc()
            if reason in _RERANKER_FAILURES:
                self._failures.inc()
        if trace.best_cosine is not None:
            self._similarity.observe(trace.best_cosine)
        _labelled(self._cache, "hit" if trace.cached else "miss").inc()


@cache
def _labelled(metric: Any, label: str) -> Any:
    return metric.labels(label)
