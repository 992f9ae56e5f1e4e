"""The BentoML service: one `Worker` in each process, behind the routes of `api`."""

import os

import bentoml

from ltr.neural.encoder import CORES
from ltr.serving.access import Doorkeeper
from ltr.serving.api import app
from ltr.serving.searching import Shortcut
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
        app.state.worker = Worker(os.environ["LTR_WORKSPACE"], threads=max(CORES // WORKERS, 1))


Search.add_asgi_middleware(Doorkeeper)  # type: ignore[attr-defined]
Search.add_asgi_middleware(Shortcut, state=app.state)  # type: ignore[attr-defined]
