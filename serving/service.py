"""The BentoML service: one `Worker` in each process, behind the routes of `api`."""

import os
from pathlib import Path

import bentoml
from platformdirs import user_state_path

from ltr.errors import InputError
from ltr.runtime.cores import CORES
from ltr.serving.http.access import AuthMiddleware
from ltr.serving.http.api import app
from ltr.serving.http.searching import Shortcut
from ltr.serving.replica.starting import prepare_replica
from ltr.serving.worker import Worker

WORKERS = int(os.environ.get("LTR_WORKERS", "1"))
_SEARCHES = ["/search", "/rerank"]  # they have metrics of their own, and BentoML's would add a twentieth to their cost


@bentoml.service(
    name="ltr",
    workers=WORKERS,
    logging={"access": {"enabled": False, "skip_paths": [*_SEARCHES, "/metrics", "/livez", "/readyz"]}},
    tracing={"excluded_urls": _SEARCHES},
)
@bentoml.asgi_app(app)
class Search:
    def __init__(self) -> None:
        folder, name = os.environ.get("LTR_WORKSPACE"), os.environ.get("LTR_FOLLOW")
        if name:
            folder = str(Path(folder or user_state_path("ltr") / name).resolve())
            prepare_replica(Path(folder), name)
        if not folder:
            raise InputError("Set LTR_FOLLOW to the registered model to follow, or LTR_WORKSPACE to a workspace.")
        app.state.worker = Worker(folder, threads=max(CORES // WORKERS, 1))


Search.add_asgi_middleware(AuthMiddleware)  # type: ignore[attr-defined]
Search.add_asgi_middleware(Shortcut, state=app.state)  # type: ignore[attr-defined]
