"""The funnel, top to bottom. Serving, the command line and evaluation all rank with this object."""

import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from ltr.arrays import Floats, Ints, best_first
from ltr.errors import RequestError
from ltr.neural.cross_encoder import UnavailableError
from ltr.ranking.candidates import Candidates
from ltr.ranking.exact import literal_scores, protect_exact_matches
from ltr.ranking.fusion import Blend, reciprocal_rank_fusion
from ltr.ranking.hits import explain_legs, hits_of
from ltr.ranking.messages import Explanation, Ranker, SearchReply, SearchRequest
from ltr.ranking.reranker import Reranker
from ltr.ranking.retriever import Retriever
from ltr.settings import Settings


class Scorer(Protocol):
    def score(self, candidates: Candidates) -> Floats: ...

    def explain(self, candidates: Candidates, places: Sequence[int]) -> list[Explanation]: ...


@dataclass(frozen=True)
class Learnt:
    """What training has given the cascade, if anything."""

    blend: Blend
    model: str | None = None
    scorer: Scorer | None = None
    no_scorer: str = "no model has been trained yet"
    no_cross_encoder: str | None = None  # why `auto` must not use it


@dataclass(frozen=True)
class Ranking:
    ranker: Ranker | Literal["interleaved"]
    scores: Floats  # for every candidate; minus infinity where it is not ranked
    order: Ints
    degraded: list[str]


@dataclass(frozen=True)
class Cascade:
    retriever: Retriever
    reranker: Reranker
    learnt: Learnt
    settings: Settings
    problems: tuple[str, ...] = ()  # true of every reply

    def search(self, request: SearchRequest) -> SearchReply:
        started = time.perf_counter()
        candidates = self.gather(request)
        return self.reply(request, candidates, self.rank(candidates, request.ranker, request.given), started)

    def gather(self, request: SearchRequest) -> Candidates:
        if request.given is None and request.ranker == "given":
            raise RequestError("ranker", "'given' is the order of a caller's ids, so it works only on /rerank")
        return self.retriever.gather(request.query, request.given or (), request.filters)

    def reply(self, request: SearchRequest, candidates: Candidates, ranking: Ranking, started: float) -> SearchReply:
        ids = [candidates.ids[place] for place in ranking.order]
        if (given := request.given) is not None:
            ids = self._with_new_arrivals(ids, given, candidates)
        page = ids[request.offset : request.offset + request.limit]

        explained = self._explain(candidates, ranking, page) if request.explain else {}
        return SearchReply(
            search_id=uuid.uuid4().hex,
            ranker=ranking.ranker,
            model=self.model_behind(ranking),
            corrected_query=candidates.query.corrected,
            hits=hits_of(page, candidates, ranking.scores, self.settings.api, explained),
            degraded=[*self.problems, *ranking.degraded],
            took_ms=round((time.perf_counter() - started) * 1000, 2),
        )

    def model_behind(self, ranking: Ranking) -> str | None:
        return self.learnt.model if ranking.ranker in ("lambdamart", "cross-encoder", "blend") else None

    def rank(self, candidates: Candidates, ranker: Ranker, given: Sequence[str] | None = None) -> Ranking:
        """Order the recalled documents or, with `given`, those ids. Ties keep the order they came in."""
        if given is None:
            places: Ints = np.arange(candidates.recalled)
        else:
            places = np.array([candidates.places[doc_id] for doc_id in given if doc_id in candidates.places], np.int64)
        if candidates.query.literal and ranker not in ("vector", "given"):
            ranker = "bm25"
        if given is None and ranker in ("bm25", "vector"):
            places = np.flatnonzero(np.isfinite(candidates.bm25_ranks if ranker == "bm25" else candidates.vector_ranks))

        degraded: list[str] = []
        ranker, scores = self._score(candidates, places, ranker, degraded)
        if ranker not in ("vector", "given") and not candidates.query.literal:
            scores = protect_exact_matches(candidates, scores)
        return Ranking(ranker, scores, places[best_first(scores[places])], degraded)

    def _score(self, candidates: Candidates, places: Ints, asked: Ranker, degraded: list[str]) -> tuple[Ranker, Floats]:
        """LambdaMART, or else the cross-encoder, or else the blend; each step down leaves its reason."""
        unranked = np.full(len(candidates), -np.inf)
        unranked[places] = 0
        if asked in ("bm25", "vector", "rrf", "given"):
            return asked, self._untrained(candidates, places, asked) + unranked
        if asked in ("auto", "lambdamart"):
            if self.learnt.scorer:
                return "lambdamart", self.learnt.scorer.score(candidates) + unranked
            degraded.append(self.learnt.no_scorer)
        fused = self.learnt.blend.score(candidates) + unranked
        if asked != "blend":
            try:
                if asked != "cross-encoder" and self.learnt.no_cross_encoder:
                    raise UnavailableError(self.learnt.no_cross_encoder)
                return "cross-encoder", self.reranker.rescore(candidates, fused)
            except UnavailableError as reason:
                degraded.append(str(reason))
        return "blend", fused

    def _untrained(self, candidates: Candidates, places: Ints, ranker: Ranker) -> Floats:
        if ranker == "bm25":
            return literal_scores(candidates, literal) if (literal := candidates.query.literal) else candidates.bm25
        if ranker == "vector":
            return candidates.cosine
        if ranker == "rrf":
            recall = self.settings.recall
            return reciprocal_rank_fusion(
                candidates.bm25_ranks, candidates.vector_ranks, recall.vector_weight, recall.rrf_k
            )
        scores = np.zeros(len(candidates))
        scores[places] = np.arange(len(places), 0, -1)
        return scores

    def _with_new_arrivals(self, ranked: list[str], given: list[str], candidates: Candidates) -> list[str]:
        """Ids that the index has never seen keep their places; those out of scope are dropped."""
        known = iter(ranked)
        return [
            next(known) if doc_id in candidates.places else doc_id
            for doc_id in given
            if doc_id in candidates.places or doc_id not in self.retriever.index
        ]

    def _explain(self, candidates: Candidates, ranking: Ranking, page: list[str]) -> dict[str, Explanation]:
        known = [doc_id for doc_id in page if doc_id in candidates.places]
        places = [candidates.places[doc_id] for doc_id in known]
        if ranking.ranker == "lambdamart" and self.learnt.scorer:
            return dict(zip(known, self.learnt.scorer.explain(candidates, places), strict=True))
        return {doc_id: explain_legs(candidates, place) for doc_id, place in zip(known, places, strict=True)}
