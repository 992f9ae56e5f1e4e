"""The BentoML service: one `Worker` in each process, behind the routes of `api`."""

import os
from pathlib import Path

import bentoml
from platformdirs import user_state_path

from ltr.errors import InputError
from ltr.runtime.cores import CORES
from ltr.serving.http.access import AuthMiddleware
from ltr.serving.http.api import app
from ltr.serving.http.connections import configure_uvicorn
from ltr.serving.http.keys import Keys
from ltr.serving.http.searching import FastPathMiddleware
from ltr.serving.replica.starting import prepare_replica
from ltr.serving.supervisor import end_with_supervisor
from ltr.serving.worker import Worker
from ltr.workspace import Folder

WORKERS = int(os.environ.get("LTR_WORKERS", "1"))
_SEARCHES = ["/search", "/rerank", "/suggest"]  # they have their own metrics; BentoML's add a twentieth to their cost


@bentoml.service(
    name="ltr",
    workers=WORKERS,
    logging={"access": {"enabled": False, "skip_paths": [*_SEARCHES, "/metrics", "/livez", "/readyz"]}},
    tracing={"excluded_urls": _SEARCHES},
)
@bentoml.asgi_app(app)
class Search:
    def __init__(self) -> None:
        end_with_supervisor()
        folder = os.environ.get("LTR_WORKSPACE")
        name = os.environ.get("LTR_FOLLOW")
        if name:
            folder = str(Path(folder or user_state_path("ltr") / name).resolve())
            prepare_replica(Path(folder), name)
        if not folder:
            raise InputError("Set LTR_FOLLOW to the registered model to follow, or LTR_WORKSPACE to a workspace.")
        app.state.keys = Keys.of(Folder.find(folder))
        app.state.worker = Worker(folder, threads=max(CORES // WORKERS, 1))

    async def __is_ready__(self) -> bool:
        return app.state.worker.searcher.damage is None


configure_uvicorn()
Search.add_asgi_middleware(AuthMiddleware, state=app.state)  # type: ignore[attr-defined]
Search.add_asgi_middleware(FastPathMiddleware, state=app.state)  # type: ignore[attr-defined]
