"""What the page, or any caller, needs to know before searching."""

import os
from datetime import datetime
from urllib.parse import urlsplit

from pydantic import BaseModel, Field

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


def info_of(worker: Worker, *, admin: bool) -> Info:
    cascade, model = worker.searcher.cascade, None
    settings, signature = cascade.settings, cascade.retriever.index.signature
    if admin and (manifest := worker.live_manifest()):
        run = f"{_mlflow_address()}/#/experiments/{manifest.experiment_id}/runs/{manifest.run_id}"
        model = LiveModel(
            name=str(cascade.trained.model),
            kind=manifest.kind,
            trained=manifest.created,
            reason=manifest.reason,
            run_url=run if manifest.experiment_id else None,
        )
    available: dict[Ranker, object] = {
        "auto": True,
        "lambdamart": admin and cascade.trained.scorer,
        "cross-encoder": admin and cascade.reranker.load(),
        "blend": admin,
        "rrf": admin and cascade.retriever.encoder,
        "bm25": admin,
        "vector": admin and cascade.retriever.encoder,
    }
    return Info(
        admin=admin,
        documents=len(cascade.retriever.index),
        title=signature.title if signature.title in settings.api.fields else None,
        fields=settings.api.fields,
        facets=open_columns(settings, signature, "keyword"),
        sorts=open_columns(settings, signature, "number", "date"),
        rankers=[ranker for ranker, usable in available.items() if usable],
        model=model,
    )


def _mlflow_address() -> str:
    if (server := urlsplit(os.environ.get("MLFLOW_TRACKING_URI", ""))).scheme not in ("http", "https"):
        return LOCAL_UI
    return server._replace(netloc=server.netloc.rpartition("@")[2]).geturl().rstrip("/")
