"""The rerank protocol of Hugging Face's Text Embeddings Inference (TEI), which shares `/rerank` with ltr's own."""

from typing import Any, Literal

from fastapi import Request, Response
from pydantic import BaseModel, Field
from scipy.special import logit

from ltr.ranking.texts import CHARACTERS_A_TOKEN
from ltr.serving.protocols.text_ranking import DEFAULT_TOKENS_PER_TEXT, MAX_TEXTS, Text, TextsRequest, rerank_texts

_SCORE_MARGIN = 1e-12  # a score of exactly 0 or 1 has an infinite logit, which JSON cannot spell


class TeiRerank(TextsRequest):
    texts: list[Text] = Field(max_length=MAX_TEXTS)
    raw_scores: bool = Field(False, description="Logits, in place of scores from 0 to 1.")
    return_text: bool = False
    truncate: bool | None = Field(None, description="Ignored: a long text is always cut, and never refused.")
    truncation_direction: Literal["Left", "Right", "left", "right"] = Field(
        "Right", description="Which end a long text loses."
    )


class TeiResult(BaseModel):
    index: int
    score: float
    text: str | None = Field(None, exclude_if=lambda text: text is None)


def is_tei_body(body: Any) -> bool:
    """One with `ids` too is left to ltr's own request, which refuses it."""
    return isinstance(body, dict) and "texts" in body and "ids" not in body


async def rerank(request: TeiRerank, http: Request, response: Response) -> list[TeiResult]:
    texts = request.texts
    if request.truncation_direction.lower() == "left":
        texts = [text[-DEFAULT_TOKENS_PER_TEXT * CHARACTERS_A_TOKEN :] for text in texts]
    order = await rerank_texts(http, request.query, texts)
    # The reply is a bare list, so the rest goes in headers. TEI counts its tokens in the same one.
    response.headers["x-compute-tokens"] = str(order.tokens)
    response.headers["ltr-ranker"] = order.ranker
    return [
        TeiResult(
            index=each.index,
            score=_raw_score(each.score) if request.raw_scores else each.score,
            text=request.texts[each.index] if request.return_text else None,
        )
        for each in order.results
    ]


def _raw_score(score: float) -> float:
    return float(logit(min(max(score, _SCORE_MARGIN), 1 - _SCORE_MARGIN)))
