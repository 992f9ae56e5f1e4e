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
from ltr.serving.background import run_forever
from ltr.serving.replica.folder import Following
from ltr.serving.replica.following import Follower
from ltr.settings import ClusterSettings
from ltr.workspace import Workspace

FOLLOW_SECONDS = 2  # between looks at the alias
SEND_SECONDS = 0.5  # between looks at the spool
ANSWER_SECONDS = 10  # how long the cluster may take over a batch of events


def main(root: Path) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # it must outlive the workers, to send what they last took in
    follower = Follower(root)
    spool = Spool(Workspace.open(root).spool)
    sending = threading.Lock()

    def follow() -> None:
        try:
            follower.follow(wait_seconds=FOLLOW_SECONDS)
        except Exception as error:
            _report(root, str(error))
            raise
        _report(root, None)

    def send_events(*, hurried: bool = False) -> None:
        with sending:
            if spool.after(0, 1):
                cluster = Workspace.open(root).settings.cluster
                send(spool, _event_indexes(cluster.model_dump_json()), hurried=hurried)

    for task, seconds in ((follow, FOLLOW_SECONDS), (send_events, SEND_SECONDS)):
        threading.Thread(target=run_forever, args=[task, seconds], daemon=True).start()
    sys.stdin.read()
    send_events(hurried=True)


@lru_cache(1)
def _event_indexes(cluster_json: str) -> EventIndexes:
    """One client, until a release changes the cluster's settings."""
    return EventIndexes(ClusterSettings.model_validate_json(cluster_json), ANSWER_SECONDS)


def _report(root: Path, problem: str | None) -> None:
    following = Following.read(root)
    if following.problem != problem:
        following.model_copy(update={"problem": problem}).write(root)


if __name__ == "__main__":
    try:
        if "--once" in sys.argv:
            Follower(Path(sys.argv[1])).follow()
        else:
            main(Path(sys.argv[1]))
    except (LtrError, OSError, sqlite3.Error) as error:
        sys.exit(str(error))
