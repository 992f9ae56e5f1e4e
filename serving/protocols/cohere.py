"""Cohere's rerank routes. Jina's is at the first one's path, so a reply has the keys of both."""

import uuid
from typing import Any, Literal

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from ltr.errors import RequestError
from ltr.serving.protocols.text_ranking import DEFAULT_TOKENS_PER_TEXT, MAX_TEXTS, Text, TextsRequest, rerank_texts

router = APIRouter(tags=["Cohere and Jina"])


class _Rerank(TextsRequest):
    model: str | None = Field(None, description="Chooses no model: the workspace's cross-encoder answers.")
    top_n: int | None = Field(None, ge=1)
    max_tokens_per_doc: int | None = Field(None, ge=1)


class RerankV2(_Rerank):
    documents: list[Text] = Field(max_length=MAX_TEXTS)


class RerankV1(_Rerank):
    documents: list[Text | dict[Text, Any]] = Field(max_length=MAX_TEXTS)
    rank_fields: list[str] | None = Field(
        None, max_length=100, description="Of documents that are objects; `text` by default."
    )
    return_documents: bool | None = Field(None, description="By default, only if `model` starts with `jina`.")

    @property
    def wants_documents(self) -> bool:
        """Jina returns them by default and Cohere does not. Only the model's name tells their clients apart."""
        if self.return_documents is None:
            return (self.model or "").startswith("jina")
        return self.return_documents


class Document(BaseModel):
    text: str


class Result(BaseModel):
    index: int
    relevance_score: float
    document: Document | None = None


class Meta(BaseModel):
    api_version: dict[str, str]
    warnings: list[str] = Field(description="Why the cross-encoder did not answer.")


class Usage(BaseModel):
    total_tokens: int = Field(description="In the query and the documents.")


class Reranked(BaseModel):
    id: str
    object: Literal["list"] = "list"
    model: str = Field(description="What made the order: `cross-encoder` or `blend`, or `given` with no documents.")
    usage: Usage
    results: list[Result]
    meta: Meta


@router.post("/v1/rerank", response_model_exclude_none=True)
async def rerank_v1(request: RerankV1, http: Request) -> Reranked:
    """Order texts that are in no index."""
    texts = [_text_of(each, number, request.rank_fields or ["text"]) for number, each in enumerate(request.documents)]
    return await _rerank(request, texts, http, "1", with_texts=request.wants_documents)


@router.post("/v2/rerank", response_model_exclude_none=True)
async def rerank_v2(request: RerankV2, http: Request) -> Reranked:
    """Order texts that are in no index."""
    return await _rerank(request, request.documents, http, "2", with_texts=False)


async def _rerank(request: _Rerank, texts: list[str], http: Request, version: str, with_texts: bool) -> Reranked:
    order = await rerank_texts(http, request.query, texts, request.max_tokens_per_doc or DEFAULT_TOKENS_PER_TEXT)
    results = []
    for each in order.results[: request.top_n]:
        document = Document(text=texts[each.index]) if with_texts else None
        results.append(Result(index=each.index, relevance_score=each.score, document=document))
    return Reranked(
        id=str(uuid.uuid4()),
        model=order.ranker,
        usage=Usage(total_tokens=order.tokens),
        results=results,
        meta=Meta(api_version={"version": version}, warnings=order.warnings),
    )


def _text_of(document: str | dict[str, Any], number: int, fields: list[str]) -> str:
    if isinstance(document, str):
        return document
    values = [str(document[field]) for field in fields if document.get(field) is not None]
    if not values:
        raise RequestError(f"documents.{number}", f"has no {' or '.join(fields)}")
    return "\n".join(values).encode(errors="replace").decode()
