"""What Cohere's, Jina's and TEI's routes share: each hands its query and texts to `rerank_texts`."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from fastapi import Request
from pydantic import AfterValidator, BaseModel, Field

from ltr.ranking.cascade import Cascade
from ltr.ranking.messages import QueryText, storable
from ltr.ranking.texts import CHARACTERS_A_TOKEN, rank_texts
from ltr.runtime.arrays import best_first
from ltr.serving.http.access import require_operator
from ltr.serving.worker import worker_of
from ltr.text.analyzer import words_of

MAX_TEXTS = 10_000
DEFAULT_TOKENS_PER_TEXT = 4096

Text = Annotated[str, AfterValidator(storable)]


class TextsRequest(BaseModel):
    """Unknown keys are ignored, since each product's clients send options of their own."""

    query: QueryText = Field(min_length=1)


@dataclass(frozen=True)
class ScoredText:
    index: int  # among the request's texts
    score: float  # from 0 to 1


@dataclass(frozen=True)
class TextOrder:
    ranker: str
    results: list[ScoredText]  # best first
    warnings: list[str]
    tokens: int


async def rerank_texts(
    http: Request, query: str, texts: Sequence[str], max_tokens: int = DEFAULT_TOKENS_PER_TEXT
) -> TextOrder:
    # `/rerank` is open to the public key, which must not buy a browser the cross-encoder's time.
    require_operator(http.scope, "texts")
    if not texts:
        return TextOrder(ranker="given", results=[], warnings=[], tokens=0)
    worker = worker_of(http)
    cascade = worker.searcher.cascade
    arrived = time.perf_counter()

    def order_texts(overloaded: bool) -> TextOrder:
        ranked = rank_texts(cascade, query, texts, max_tokens, overloaded=overloaded)
        results = [ScoredText(index, float(ranked.scores[index])) for index in best_first(ranked.scores).tolist()]
        taken = [text[: max_tokens * CHARACTERS_A_TOKEN] for text in texts]
        return TextOrder(ranked.ranker, results, ranked.degraded, _count_tokens(cascade, [query, *taken]))

    order = await worker.run_in_slot(order_texts)
    worker.metrics.observe_texts(order.ranker, arrived)
    return order


def _count_tokens(cascade: Cascade, texts: Sequence[str]) -> int:
    """By the cross-encoder's tokenizer, whichever ranker answered, so that a request always counts the same."""
    cross_encoder = cascade.reranker.stock.load()
    if cross_encoder is None:
        return sum(len(words_of(text)) for text in texts)
    # No token is shorter than a byte, but for the mark that some tokenizers put at a text's start.
    return sum(cross_encoder.cut(text, limit=len(text.encode()) + 1)[1] for text in texts)
