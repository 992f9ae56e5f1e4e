"""The routes. Each hands its request to the worker's engine."""

from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import Body, Depends, FastAPI, Request
from fastapi import Path as InPath
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import FileResponse, Response
from fastapi.security import HTTPBearer
from pydantic import BaseModel, Field
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from ltr import __version__
from ltr.features.events.feedback import Feedback, Seen
from ltr.ranking.messages import Message, Name, RerankRequest, SearchReply, SearchRequest
from ltr.serving.http.access import as_sent, caller_of, require_admin
from ltr.serving.http.info import Info, info_of
from ltr.serving.http.refusals import RESPONSES, RefusedError, explain_refusals
from ltr.serving.http.searching import answer
from ltr.serving.protocols import cohere, metarank
from ltr.serving.worker import worker_of

MAX_BODY_BYTES = 2_000_000
MAX_CHANGES = 1000
PAGE = Path(__file__).parent.parent / "ui"
_PAGE_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'",
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
}

Fields = Annotated[dict[str, Any], Body(description="Columns as the catalog names and spells them.")]
DocumentId = Annotated[Name, InPath()]


class Stored(BaseModel):
    stored: Literal[True] = True


class Changes(Message):
    put: dict[Name, dict[str, Any]] = Field({}, max_length=MAX_CHANGES)
    patch: dict[Name, dict[str, Any]] = Field({}, max_length=MAX_CHANGES)
    delete: list[Name] = Field([], max_length=MAX_CHANGES)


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
async def rerank(request: RerankRequest, http: Request) -> SearchReply:
    """Order candidates from the caller's own engine."""
    return await answer(request, http.scope, worker_of(http))


@app.post("/feedback")
def feedback(event: Feedback, http: Request) -> Stored:
    """Report what a visitor did with a result. Answers once the event is on disk."""
    if event.action == "purchase":
        require_admin(http.scope, "action")
    elif event.value is not None:
        require_admin(http.scope, "value")
    worker = worker_of(http)
    worker.searcher.events.record_feedback(as_sent(event, http.scope))
    worker.metrics.feedback.labels(event.action).inc()
    return Stored()


@app.post("/seen")
def seen(report: Seen, http: Request) -> Stored:
    """Say which hits were displayed, so that the rest are not taken for skipped."""
    worker_of(http).searcher.events.record_seen(report)
    return Stored()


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


app.include_router(cohere.router)
app.include_router(metarank.router)
