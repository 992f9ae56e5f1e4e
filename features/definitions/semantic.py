"""Closeness in meaning, and the fused scores."""

from collections.abc import Iterator

from ltr.features.history import History
from ltr.features.registry import FALLING, RISING, Column, feature
from ltr.ranking.candidates import Candidates
from ltr.ranking.fusion import reciprocal_rank_fusion

# Fixed rather than taken from [recall], so that changing those settings does not change what a model is fed.
DEEPEST_RANK, RRF_K = 50, 60


@feature
def cosines(candidates: Candidates, history: History) -> Iterator[Column]:
    if candidates.signature.encoder is None:
        return
    yield Column("cosine", candidates.cosine, RISING)
    yield Column("cosine_over_best", candidates.cosine_over_best, RISING)
    yield Column("query_best_cosine", candidates.best(candidates.cosine))
    if candidates.signature.title:
        yield Column("title_cosine", candidates.similarities.title, RISING)
        yield Column("title_cosine_over_best", candidates.over_best(candidates.similarities.title), RISING)


@feature
def fused(candidates: Candidates, history: History) -> Iterator[Column]:
    blend = candidates.even_blend
    by_terms, by_vector, by_blend = (
        candidates.rank_among_recalled(scores, DEEPEST_RANK) for scores in (candidates.bm25, candidates.cosine, blend)
    )
    rrf = reciprocal_rank_fusion(by_terms, by_vector, 0.5, RRF_K)
    yield Column("bm25_rank", by_terms, FALLING)
    yield Column("vector_rank", by_vector, FALLING)
    yield Column("rrf", rrf, RISING)
    yield Column("rrf_rank", candidates.rank_among_recalled(rrf, DEEPEST_RANK), FALLING)
    yield Column("blend", blend, RISING)
    yield Column("blend_rank", by_blend, FALLING)
