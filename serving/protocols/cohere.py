"""Cohere's rerank routes, which Jina's clients speak too."""

import time
import uuid
from typing import Annotated, Any

from fastapi import APIRouter, Request
from pydantic import AfterValidator, BaseModel, Field

from ltr.errors import RequestError
from ltr.ranking.messages import QueryText, storable
from ltr.ranking.texts import rank_texts
from ltr.runtime.arrays import best_first
from ltr.serving.worker import worker_of

MAX_DOCUMENTS = 10_000
DEFAULT_TOKENS_PER_DOCUMENT = 4096

Text = Annotated[str, AfterValidator(storable)]
router = APIRouter(tags=["Cohere"])


class _Rerank(BaseModel):
    model: str | None = Field(None, description="Ignored: the workspace's cross-encoder answers.")
    query: QueryText = Field(min_length=1)
    top_n: int | None = Field(None, ge=1)
    max_tokens_per_doc: int | None = Field(None, ge=1)


class RerankV2(_Rerank):
    documents: list[Text] = Field(max_length=MAX_DOCUMENTS)


class RerankV1(_Rerank):
    documents: list[Text | dict[Text, Any]] = Field(max_length=MAX_DOCUMENTS)
    rank_fields: list[str] | None = Field(
        None, max_length=100, description="Of documents that are objects; `text` by default."
    )
    return_documents: bool | None = None


class Document(BaseModel):
    text: str


class Result(BaseModel):
    index: int
    relevance_score: float
    document: Document | None = None


class Meta(BaseModel):
    api_version: dict[str, str]
    warnings: list[str] = Field(description="Why the cross-encoder did not answer.")


class Reranked(BaseModel):
    id: str
    results: list[Result]
    meta: Meta


@router.post("/v1/rerank", response_model_exclude_none=True)
async def rerank_v1(request: RerankV1, http: Request) -> Reranked:
    """Order texts that are in no index."""
    texts = [_text_of(each, number, request.rank_fields or ["text"]) for number, each in enumerate(request.documents)]
    return await _rerank(request, texts, http, "1", with_texts=bool(request.return_documents))


@router.post("/v2/rerank", response_model_exclude_none=True)
async def rerank_v2(request: RerankV2, http: Request) -> Reranked:
    """Order texts that are in no index."""
    return await _rerank(request, request.documents, http, "2", with_texts=False)


async def _rerank(request: _Rerank, texts: list[str], http: Request, version: str, with_texts: bool) -> Reranked:
    worker = worker_of(http)
    results = []
    warnings = []
    if texts:
        cascade = worker.searcher.cascade
        max_tokens = request.max_tokens_per_doc or DEFAULT_TOKENS_PER_DOCUMENT
        arrived = time.perf_counter()
        ranked = await worker.in_turn(
            lambda overloaded: rank_texts(cascade, request.query, texts, max_tokens, overloaded=overloaded)
        )
        worker.metrics.observe_texts(ranked.ranker, arrived)
        warnings = ranked.degraded
        for index in best_first(ranked.scores)[: request.top_n].tolist():
            document = Document(text=texts[index]) if with_texts else None
            results.append(Result(index=index, relevance_score=ranked.scores[index], document=document))
    return Reranked(
        id=str(uuid.uuid4()), results=results, meta=Meta(api_version={"version": version}, warnings=warnings)
    )


def _text_of(document: str | dict[str, Any], number: int, fields: list[str]) -> str:
    if isinstance(document, str):
        return document
    values = [str(document[field]) for field in fields if document.get(field) is not None]
    if not values:
        raise RequestError(f"documents.{number}", f"has no {' or '.join(fields)}")
    return "\n".join(values).encode(errors="replace").decode()
