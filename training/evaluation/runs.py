"""Running every ranker over judged queries, with the cascade that serves."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from ltr.index.interface import EVERYTHING, Index
from ltr.measures import metrics
from ltr.ranking.candidates import Candidates, QueryKind
from ltr.ranking.cascade import Cascade
from ltr.ranking.messages import Ranker
from ltr.ranking.retriever import Retriever
from ltr.ranking.scoring import USING_TREES
from ltr.runtime.progress import track
from ltr.training.data.judged import JudgedQuery

Band = Literal["head", "tail", "unseen"]

CUTOFF = 10
DEPTHS = (5, 10, 20, 30, 50, 75, 100, 150, 200, 300, 500, 1000)


@dataclass(frozen=True)
class Outcome:
    """One ranker on one query."""

    query: str
    kind: QueryKind
    band: Band
    ranker: Ranker
    ndcg: float
    pool_ndcg: float  # ordering the judged documents only
    mrr: float
    recall: float
    hit_rate: float
    unjudged: float  # the share of the first page that nobody judged
    recall_by_depth: list[float]
    candidates: int
    ms: float
    fell_back: bool
    first_page: list[str]  # ids
    ranks: dict[str, int | None]  # of the relevant documents that are not on it; None where recall missed one
    grades: Mapping[str, float]


def traffic_bands(searches: pl.DataFrame) -> dict[str, Band]:
    """Head: the most frequent queries, up to half of all searches. Tail: the other logged ones."""
    counts = searches.group_by("key").len("n").sort("n", "key", descending=[True, False])
    in_head = (counts["n"].cum_sum() - counts["n"] < counts["n"].sum() / 2) & (counts["n"] > 1)
    return {key: "head" if head else "tail" for key, head in zip(counts["key"], in_head, strict=True)}


def available_rankers(cascade: Cascade, *, cross_encoder: bool = True) -> list[Ranker]:
    with_vectors: list[Ranker] = ["vector", "rrf"] if cascade.retriever.encoder else []
    reranking: list[Ranker] = ["cross-encoder"] if cross_encoder and cascade.reranker.load() else []
    learnt: list[Ranker] = ["lambdamart"] if cascade.trained.scorer else []
    sparse: list[Ranker] = ["sparse"] if "sparse" in cascade.retriever.stages else []
    late: list[Ranker] = ["late-interaction"] if "late_interaction" in cascade.retriever.stages else []
    return ["bm25", *sparse, *with_vectors, "blend", *late, *reranking, *learnt]


def run_rankers(
    cascade: Cascade,
    queries: Sequence[JudgedQuery],
    rankers: Sequence[Ranker],
    bands: Mapping[str, Band],
    cross_encoder_queries: int,
) -> list[Outcome]:
    """The cross-encoder is a hundred times slower than the rest, so it runs on an even sample."""
    sampled = set(np.random.default_rng(0).permutation(len(queries))[:cross_encoder_queries].tolist())
    # Its own, so that no query is timed on a cache that earlier work has filled.
    serving = cascade.retriever
    retriever = Retriever(serving.index, serving.encoder, cascade.settings, serving.visits, serving.stages)
    for_trees = retriever.with_legs(serving.extra_legs)
    retriever = replace(cascade, retriever=for_trees).retriever_for("blend")
    outcomes = []
    for number, query in enumerate(track(queries, "Evaluating")):
        started = time.perf_counter()
        candidates = retriever.gather(query.text, list(query.grades))
        recall_seconds = time.perf_counter() - started
        with_model_legs = (
            for_trees.gather(query.text, list(query.grades)) if for_trees.legs != retriever.legs else candidates
        )
        for ranker in rankers:
            if ranker != "cross-encoder" or number in sampled:
                own = with_model_legs if ranker in USING_TREES else candidates
                outcomes.append(outcome_of(cascade, own, ranker, query, bands, recall_seconds))
    return outcomes


def outcome_of(
    cascade: Cascade,
    candidates: Candidates,
    ranker: Ranker,
    query: JudgedQuery,
    bands: Mapping[str, Band],
    recall_seconds: float,
) -> Outcome:
    started = time.perf_counter()
    ranking = cascade.rank(replace(candidates), ranker)  # a copy, so that no ranker is timed on another's work
    seconds = recall_seconds + time.perf_counter() - started
    ranked = [candidates.ids[i] for i in ranking.order if candidates.ids[i] != query.own_document]
    grades = query.grades
    pool = ranked
    if min(grades.values()) <= 0:
        pool = [candidates.ids[i] for i in cascade.rank(candidates, ranker, sorted(grades)).order]
    rank_of = {doc_id: rank for rank, doc_id in enumerate(ranked, start=1)}
    return Outcome(
        query=query.text,
        kind=candidates.kind,
        band=bands.get(query.key, "unseen"),
        ranker=ranker,
        ndcg=metrics.ndcg(ranked, grades, CUTOFF),
        pool_ndcg=metrics.ndcg(pool, grades, CUTOFF) if pool is not ranked else np.nan,
        mrr=metrics.reciprocal_rank(ranked, grades),
        recall=metrics.recall(ranked, grades, CUTOFF),
        hit_rate=metrics.hit_rate(ranked, grades, CUTOFF),
        unjudged=sum(doc_id not in grades for doc_id in ranked[:CUTOFF]) / CUTOFF,
        recall_by_depth=[metrics.recall(ranked, grades, depth) for depth in DEPTHS],
        candidates=len(ranked),
        ms=seconds * 1000,
        fell_back=bool(ranking.degraded),
        first_page=ranked[:CUTOFF],
        ranks={
            doc_id: rank_of.get(doc_id) for doc_id in grades if grades[doc_id] > 0 and doc_id not in ranked[:CUTOFF]
        },
        grades=grades,
    )


def labels_of(ids: Sequence[str], index: Index) -> dict[str, str]:
    """For those that are in the index: the title, or else the start of the text."""
    reader = index.reader()
    columns = [*reader.signature.named("title"), *reader.signature.named("text")]
    documents = reader.documents(reader.fetch([], list(dict.fromkeys(ids)), EVERYTHING)[1], columns)
    return {doc_id: next(filter(None, texts), "")[:100] for doc_id, *texts in documents.iter_rows()}
