"""What the page, or any caller, needs to know before searching."""

import os
from datetime import datetime
from urllib.parse import urlsplit

from pydantic import BaseModel, Field

from ltr.ranking.caller import Caller
from ltr.ranking.cascade import Cascade
from ltr.ranking.messages import Ranker
from ltr.ranking.scope import open_columns
from ltr.serving.worker import Worker

LOCAL_UI = "http://127.0.0.1:5000"


class LiveModel(BaseModel, frozen=True):
    name: str
    kind: str
    trained: datetime
    reason: str
    run_url: str | None = Field(description="Its run, on the MLflow server or in `ltr ui`.")


class Info(BaseModel, frozen=True):
    admin: bool
    documents: int
    title: str | None = Field(description="Which of the fields is the title.")
    fields: list[str]
    facets: list[str]
    sorts: list[str]
    rankers: list[Ranker]
    model: LiveModel | None = Field(description="Null if there is none, and for the public key.")


def info_of(worker: Worker, caller: Caller) -> Info:
    admin = not caller.is_browser
    cascade = worker.searcher.cascade
    settings = cascade.settings
    signature = cascade.retriever.index.signature
    model = _live_model(worker, cascade) if admin else None
    return Info(
        admin=admin,
        documents=len(cascade.retriever.index) if admin else cascade.visible_documents(caller),
        title=signature.title if signature.title in settings.api.fields else None,
        fields=settings.api.fields,
        facets=open_columns(settings, signature, "keyword"),
        sorts=open_columns(settings, signature, "number", "date"),
        rankers=_usable_rankers(cascade) if admin else ["auto"],
        model=model,
    )


def _live_model(worker: Worker, cascade: Cascade) -> LiveModel | None:
    manifest = worker.live_manifest()
    if manifest is None:
        return None
    run_url = f"{_mlflow_address()}/#/experiments/{manifest.experiment_id}/runs/{manifest.run_id}"
    return LiveModel(
        name=str(cascade.trained.model),
        kind=manifest.kind,
        trained=manifest.created,
        reason=manifest.reason,
        run_url=run_url if manifest.experiment_id else None,
    )


def _usable_rankers(cascade: Cascade) -> list[Ranker]:
    usable: dict[Ranker, bool] = {
        "auto": True,
        "lambdamart": bool(cascade.trained.scorer),
        "cross-encoder": bool(cascade.reranker.load()),
        "late-interaction": "late_interaction" in cascade.retriever.stages,
        "blend": True,
        "rrf": bool(cascade.retriever.encoder),
        "bm25": True,
        "vector": bool(cascade.retriever.encoder),
        "sparse": "sparse" in cascade.retriever.stages,
    }
    return [ranker for ranker in usable if usable[ranker]]


def _mlflow_address() -> str:
    server = urlsplit(os.environ.get("MLFLOW_TRACKING_URI", ""))
    if server.scheme not in ("http", "https"):
        return LOCAL_UI
    without_credentials = server._replace(netloc=server.netloc.rpartition("@")[2])
    return without_credentials.geturl().rstrip("/")
