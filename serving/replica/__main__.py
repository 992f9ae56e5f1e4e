"""A replica's one background process: it follows MLflow and sends the events, until its standard input closes.

Being apart, it keeps MLflow out of the workers' memory, and its downloads off their request path.
"""

import os
import signal
import sqlite3
import sys
import threading
from functools import lru_cache
from pathlib import Path

os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "30")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")

from ltr.errors import LtrError
from ltr.features.events.shipping.indexes import EventIndexes
from ltr.features.events.shipping.sending import send
from ltr.features.events.shipping.spool import Spool
from ltr.serving.duties import repeat
from ltr.serving.replica.folder import Following
from ltr.serving.replica.following import Follower
from ltr.settings import ClusterSettings
from ltr.workspace import Workspace

FOLLOW_SECONDS, SEND_SECONDS = 2, 0.5
ANSWER_SECONDS = 10


def main(root: Path) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # it must outlive the workers, to send what they last took in
    follower, workspace = Follower(root), Workspace.open(root)
    spool, indexes_for = (
        Spool(workspace.spool),
        lru_cache(1)(lambda text: EventIndexes(ClusterSettings.model_validate_json(text), ANSWER_SECONDS)),
    )
    sending = threading.Lock()

    def follow() -> None:
        try:
            follower.follow()
        except Exception as error:
            _report(root, str(error))
            raise
        _report(root, None)

    def send_events(*, hurried: bool = False) -> None:
        with sending:
            if spool.after(0, 1):
                send(spool, indexes_for(Workspace.open(root).settings.cluster.model_dump_json()), hurried=hurried)

    for duty, seconds in ((follow, FOLLOW_SECONDS), (send_events, SEND_SECONDS)):
        threading.Thread(target=repeat, args=[duty, seconds], daemon=True).start()
    sys.stdin.read()
    send_events(hurried=True)


def _report(root: Path, problem: str | None) -> None:
    if (following := Following.read(root)).problem != problem:
        following.model_copy(update={"problem": problem}).write(root)


if __name__ == "__main__":
    try:
        Follower(Path(sys.argv[1])).follow() if "--once" in sys.argv else main(Path(sys.argv[1]))
    except (LtrError, OSError, sqlite3.Error) as error:
        sys.exit(str(error))
