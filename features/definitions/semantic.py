"""Closeness in meaning, and the fused scores."""

from collections.abc import Iterator

from ltr.features.history import History
from ltr.features.registry import FALLING, RISING, Column, Description, feature
from ltr.ranking.candidates import Candidates
from ltr.ranking.fusion import reciprocal_rank_fusion
from ltr.ranking.legs.leg import BM25, VECTOR

# Fixed rather than taken from [recall], so that changing those settings does not change what a model is fed.
DEEPEST_RANK = 50
RRF_K = 60
EVEN_WEIGHTS = {BM25: 0.5, VECTOR: 0.5}


@feature(
    about={
        "cosine": Description("meaning", "Close in meaning to the query", "与查询语义相近"),
        "cosine_over_best": Description(
            "meaning", "Close in meaning, against the closest", "语义相近程度（相对于最接近者）"
        ),
        "query_best_cosine": Description("meaning", "How close the closest document is", "最接近的文档有多接近"),
        "title_cosine": Description("meaning", "Its title is close in meaning to the query", "标题与查询语义相近"),
        "title_cosine_over_best": Description(
            "meaning", "Its title's meaning, against the closest title's", "标题的语义相近程度（相对于最接近者）"
        ),
    }
)
def cosines(candidates: Candidates, history: History) -> Iterator[Column]:
    if candidates.signature.encoder is None:
        return
    yield Column("cosine", candidates.cosine, RISING)
    yield Column("cosine_over_best", candidates.cosine_over_best, RISING)
    yield Column("query_best_cosine", candidates.best(candidates.cosine))
    if candidates.signature.title:
        yield Column("title_cosine", candidates.similarities.title, RISING)
        yield Column("title_cosine_over_best", candidates.over_best(candidates.similarities.title), RISING)


@feature(
    about={
        "bm25_rank": Description("words", "Its rank by words alone", "仅按词语的名次"),
        "vector_rank": Description("meaning", "Its rank by meaning alone", "仅按语义的名次"),
        "rrf": Description("words", "Its ranks by words and by meaning, fused", "词语与语义名次的融合得分"),
        "rrf_rank": Description("words", "Its place when those ranks are fused", "名次融合后的位置"),
        "blend": Description("words", "Words and meaning, in equal parts", "词语与语义各占一半的得分"),
        "blend_rank": Description(
            "words", "Its rank by words and meaning in equal parts", "词语与语义各占一半时的名次"
        ),
    }
)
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
