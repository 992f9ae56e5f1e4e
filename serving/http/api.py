"""The routes. Each hands its request to the worker."""

from pathlib import Path
from typing import Annotated, Any

from fastapi import Body, Depends, FastAPI, Query, Request
from fastapi import Path as InPath
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import FileResponse, Response
from fastapi.security import HTTPBearer
from pydantic import Discriminator, Field, Tag
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from ltr import __version__
from ltr.features.insights.report import Insights
from ltr.features.suggestions.suggester import SuggestReply, SuggestRequest
from ltr.ranking.messages import (
    Document,
    Message,
    Name,
    RerankRequest,
    SearchReply,
    SearchRequest,
    SimilarRequest,
    with_example,
)
from ltr.serving.http import tracking
from ltr.serving.http.access import caller_of
from ltr.serving.http.info import Info, info_of
from ltr.serving.http.refusals import RESPONSES, UNION_TAG, RefusedError, explain_refusals
from ltr.serving.http.searching import answer, complete
from ltr.serving.http.tracking import Stored
from ltr.serving.protocols import cohere, metarank, tei
from ltr.serving.worker import worker_of

MAX_BODY_BYTES = 2_000_000
MAX_CHANGES = 1000
PAGE = Path(__file__).parent.parent / "ui"
_PAGE_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src * data:; frame-ancestors 'none'; base-uri 'none'",
    "referrer-policy": "no-referrer",  # the address holds a query, and images come from the shop's hosts
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
}

Fields = Annotated[dict[str, Any], Body(description="Columns as the catalog names and spells them.")]
DocumentId = Annotated[Name, InPath()]


class Changes(Message):
    model_config = with_example(delete=["no-longer-sold"])

    put: dict[Name, dict[str, Any]] = Field({}, max_length=MAX_CHANGES)
    patch: dict[Name, dict[str, Any]] = Field({}, max_length=MAX_CHANGES)
    delete: list[Name] = Field([], max_length=MAX_CHANGES)


def _kind_of_rerank(body: Any) -> str:
    return f"{UNION_TAG}texts" if tei.is_tei_body(body) else f"{UNION_TAG}ids"


_RerankIds = Annotated[RerankRequest, Tag(f"{UNION_TAG}ids")]
_RerankTexts = Annotated[tei.TeiRerank, Tag(f"{UNION_TAG}texts")]
_Rerank = Annotated[_RerankIds | _RerankTexts, Discriminator(_kind_of_rerank)]

app = FastAPI(
    title="ltr",
    version=__version__,
    docs_url=None,
    redoc_url=None,
    responses=RESPONSES,
    dependencies=[Depends(HTTPBearer(auto_error=False))],  # only for the docs: `AuthMiddleware` checks the key
)
app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_BODY_BYTES)
explain_refusals(app)


@app.post("/search")
async def search(request: SearchRequest, http: Request) -> SearchReply:
    """Search the catalog."""
    return await answer(request, http.scope, worker_of(http))


@app.post("/rerank")
async def rerank(
    request: Annotated[_Rerank, Body()], http: Request, response: Response
) -> SearchReply | list[tei.TeiResult]:
    """Order `ids` from the caller's own engine or, as Text Embeddings Inference does, `texts` that are in no index."""
    if isinstance(request, tei.TeiRerank):
        return await tei.rerank(request, http, response)
    return await answer(request, http.scope, worker_of(http))


@app.post("/similar")
async def similar(request: SimilarRequest, http: Request) -> SearchReply:
    """The documents that are like one, by their content and by what the same visitors clicked."""
    return await answer(request, http.scope, worker_of(http))


@app.post("/suggest")
async def suggest(request: SuggestRequest, http: Request) -> SuggestReply:
    """Complete what is being typed. It leaves no event."""
    return await complete(request, http.scope, worker_of(http))


@app.get("/documents/{id:path}")
async def get_document(id: DocumentId, http: Request) -> Document:
    """One document's open fields."""
    worker = worker_of(http)
    return await worker.run_in_slot(lambda _: worker.searcher.sound_cascade.document(id, caller_of(http.scope)))


@app.put("/documents/{id:path}")
def put_document(id: DocumentId, fields: Fields, http: Request) -> Stored:
    """Add or replace a document."""
    worker_of(http).searcher.edit(put={id: fields})
    return Stored()


@app.patch("/documents/{id:path}")
def patch_document(id: DocumentId, fields: Fields, http: Request) -> Stored:
    """Change some of a document's columns."""
    worker_of(http).searcher.edit(patch={id: fields})
    return Stored()


@app.delete("/documents/{id:path}")
def delete_document(id: DocumentId, http: Request) -> Stored:
    """Remove a document, if there is one."""
    worker_of(http).searcher.edit(delete=[id])
    return Stored()


@app.post("/documents")
def change_documents(changes: Changes, http: Request) -> Stored:
    """Many changes at once, all or none: the puts, then the patches, then the deletions."""
    worker_of(http).searcher.edit(put=changes.put, patch=changes.patch, delete=changes.delete)
    return Stored()


@app.get("/info")
def info(http: Request) -> Info:
    """What can be asked of this service, and what is live."""
    return info_of(worker_of(http), caller_of(http.scope))


@app.get("/insights")
def insights(
    http: Request, days: Annotated[int, Query(ge=1, le=3650)] = 30, limit: Annotated[int, Query(ge=1, le=1000)] = 20
) -> Insights:
    """What visitors search for, and what goes wrong for them."""
    return worker_of(http).insights(days, limit)


@app.get("/", include_in_schema=False)
@app.get("/page/{name}", include_in_schema=False)
def page(name: str = "index.html") -> Response:
    if name not in [file.name for file in PAGE.iterdir()]:
        raise RefusedError(404, None, "no such file")
    return FileResponse(PAGE / name, headers=_PAGE_HEADERS)


@app.get("/docs", include_in_schema=False)
def docs() -> Response:
    # BentoML's own copy of Swagger UI, so that no outside host is needed.
    return get_swagger_ui_html(
        openapi_url="/openapi.json",
        title="ltr",
        swagger_js_url="/static_content/swagger-ui-bundle.js",
        swagger_css_url="/static_content/swagger-ui.css",
        swagger_favicon_url="/static_content/favicon-light-32x32.png",
        swagger_ui_parameters={"validatorUrl": None},
    )


app.include_router(tracking.router)
app.include_router(cohere.router)
app.include_router(metarank.router)
