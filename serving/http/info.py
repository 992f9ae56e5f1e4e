"""What the page, or any caller, needs to know before searching."""

import os
from datetime import datetime
from urllib.parse import urlsplit

from pydantic import BaseModel, Field

from ltr.catalog.exposure import image_column, link_column, price_column
from ltr.features.lifecycle.verdicts import explain_stored
from ltr.features.model.trees import LambdaMart
from ltr.features.registry import Description
from ltr.ranking.caller import Caller
from ltr.ranking.cascade import Cascade
from ltr.ranking.messages import Ranker
from ltr.ranking.scope import open_columns
from ltr.runtime.ports import is_free
from ltr.serving.worker import Worker
from ltr.workspace import Workspace

UI_PORT = 5000  # unless `ltr ui` is told another


class LiveModel(BaseModel, frozen=True):
    name: str
    kind: str
    trained: datetime
    reason: str
    verdict: str = Field(description="The gate's verdict in plain words, with its evidence.")
    run_url: str | None = Field(description="Its run, on the MLflow server or in `ltr ui`.")
    run_is_served: bool = Field(description="False until `ltr ui` is running.")
    features: dict[str, Description] = Field(description="What each of its features means.")


class Info(BaseModel, frozen=True):
    admin: bool
    documents: int
    title: str | None = Field(description="Which of the fields is the title.")
    image: str | None
    link: str | None
    price: str | None
    variants: str | None
    passages: bool = Field(description="Whether its documents are long, and best shown by a passage.")
    fields: list[str]
    facets: list[str]
    sorts: list[str]
    dates: list[str] = Field(description="Which of the sorts are dates. The others are numbers.")
    rankers: list[Ranker]
    model: LiveModel | None = Field(description="Null if there is none, and for the public key.")


def info_of(worker: Worker, caller: Caller) -> Info:
    admin = not caller.is_browser
    cascade = worker.searcher.cascade
    settings = cascade.settings
    signature = cascade.retriever.index.signature
    model = _live_model(worker, cascade) if admin else None
    fields = settings.api.fields
    stored = [name for name in fields if signature.columns.get(name) == "stored"]
    return Info(
        admin=admin,
        documents=len(cascade.retriever.index) if admin else cascade.visible_documents(caller),
        title=signature.title if signature.title in settings.api.fields else None,
        image=image_column(stored),
        link=link_column(stored),
        price=price_column([name for name in fields if signature.columns.get(name) == "number"]),
        variants=next((name for name in stored if name.lower() == "variants"), None),
        passages=bool(signature.passages) and signature.passages == settings.api.snippet,
        fields=fields,
        facets=open_columns(settings, signature, "keyword"),
        sorts=open_columns(settings, signature, "number", "date"),
        dates=open_columns(settings, signature, "date"),
        rankers=_usable_rankers(cascade) if admin else ["auto"],
        model=model,
    )


def _live_model(worker: Worker, cascade: Cascade) -> LiveModel | None:
    manifest = worker.live_manifest()
    if manifest is None:
        return None
    address, is_served = _mlflow_address(worker.searcher.workspace)
    run_url = f"{address}/#/experiments/{manifest.experiment_id}/runs/{manifest.run_id}"
    verdict = explain_stored(manifest.reason, passed=manifest.passed)
    return LiveModel(
        name=str(cascade.trained.model),
        kind=manifest.kind,
        trained=manifest.created,
        reason=manifest.reason,
        verdict="\n".join([verdict.summary, *verdict.evidence_lines]),
        run_url=run_url if manifest.experiment_id else None,
        run_is_served=is_served,
        features=_descriptions(cascade),
    )


def _descriptions(cascade: Cascade) -> dict[str, Description]:
    parts = [each for each in (cascade.trained.scorer, cascade.trained.list_scorer) if isinstance(each, LambdaMart)]
    return {name: description for trees in parts for name, description in trees.descriptions.items()}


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


def _mlflow_address(workspace: Workspace) -> tuple[str, bool]:
    """And whether anything is there."""
    server = urlsplit(os.environ.get("MLFLOW_TRACKING_URI", ""))
    if server.scheme not in ("http", "https"):
        port = int(workspace.ui_port.read_text() or UI_PORT) if workspace.ui_port.exists() else None
        return f"http://127.0.0.1:{port or UI_PORT}", port is not None and not is_free("127.0.0.1", port)
    without_credentials = server._replace(netloc=server.netloc.rpartition("@")[2])
    return without_credentials.geturl().rstrip("/"), True
