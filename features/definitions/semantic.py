"""Closeness in meaning, and the fused scores."""

from collections.abc import Iterator

from ltr.features.history import History
from ltr.features.registry import FALLING, RISING, Column, feature
from ltr.ranking.candidates import Candidates
from ltr.ranking.fusion import reciprocal_rank_fusion
from ltr.ranking.legs.leg import BM25, VECTOR

# Fixed rather than taken from [recall], so that changing those settings does not change what a model is fed.
DEEPEST_RANK = 50
RRF_K = 60
EVEN_WEIGHTS = {BM25: 0.5, VECTOR: 0.5}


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
    """Of BM25 and vectors alone, so that a further leg does not change what these mean."""
    blend = candidates.even_blend
    ranks = {name: candidates.rank_among_recalled(candidates.leg_scores(name), DEEPEST_RANK) for name in EVEN_WEIGHTS}
    rrf = reciprocal_rank_fusion(ranks, EVEN_WEIGHTS, RRF_K)
    yield Column("bm25_rank", ranks[BM25], FALLING)
    yield Column("vector_rank", ranks[VECTOR], FALLING)
    yield Column("rrf", rrf, RISING)
    yield Column("rrf_rank", candidates.rank_among_recalled(rrf, DEEPEST_RANK), FALLING)
    yield Column("blend", blend, RISING)
    yield Column("blend_rank", candidates.rank_among_recalled(blend, DEEPEST_RANK), FALLING)
