"""The BentoML service: one `Worker` in each process, behind the routes of `api`."""

import os

import bentoml

from ltr.neural.encoder import CORES
from ltr.serving.access import Doorkeeper
from ltr.serving.api import app
from ltr.serving.worker import Worker

WORKERS = int(os.environ.get("LTR_WORKERS", "1"))


@bentoml.service(name="ltr", workers=WORKERS, logging={"access": {"enabled": False}})
@bentoml.asgi_app(app)
class Search:
    def __init__(self) -> None:
        app.state.worker = Worker(os.environ["LTR_WORKSPACE"], threads=max(CORES // WORKERS, 1))


Search.add_asgi_middleware(Doorkeeper)  # type: ignore[attr-defined]
