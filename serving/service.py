"""The BentoML service: one engine in each worker, behind the routes of `api`."""

import os
import threading
import time

import bentoml

from ltr.features.engine import Engine, logger
from ltr.neural.encoder import CORES
from ltr.serving.api import app

WORKERS = int(os.environ.get("LTR_WORKERS", "1"))
REFRESH_SECONDS = 1.0


@bentoml.service(name="ltr", workers=WORKERS, logging={"access": {"enabled": False}})
@bentoml.asgi_app(app)
class Search:
    def __init__(self) -> None:
        self._engine = app.state.engine = Engine(os.environ["LTR_WORKSPACE"], threads=max(CORES // WORKERS, 1))
        # Before the first request, and even with a trained model: a rollback may need it at any moment.
        self._engine.cascade.reranker.load()
        self._engine.search("warm up", ranker="blend")
        threading.Thread(target=self._follow_releases, daemon=True).start()

    def _follow_releases(self) -> None:
        while True:
            time.sleep(REFRESH_SECONDS)
            try:
                self._engine.refresh()
                self._engine.cascade.reranker.load()
            except Exception:  # or this worker would miss every later release, a rollback included
                logger.exception("Could not take up the release")
