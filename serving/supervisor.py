"""BentoML's server in a scratch folder, and workers that do not outlive it."""

import os
import runpy
import tempfile
import threading
import time
from pathlib import Path

_PID = "LTR_SUPERVISOR"
_IN_MEMORY = Path("/dev/shm")
POLL_SECONDS = 0.1


def end_with_supervisor() -> None:
    """Or a worker would hold the port after a SIGKILL. All that it has acknowledged is on disk already."""
    supervisor = int(os.environ.get(_PID) or os.getppid())

    def watch() -> None:
        while os.getppid() == supervisor:
            time.sleep(POLL_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _supervise() -> None:
    """BentoML imports from its working folder and reads settings there, so it gets one with nothing of the user's.

    The workers map their metrics from files there too, and writing to a mapped file on a full disk kills a process.
    """
    parent = _IN_MEMORY if os.access(_IN_MEMORY, os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="ltr-", dir=parent, ignore_cleanup_errors=True) as home:
        os.chdir(home)
        os.environ["BENTOML_HOME"] = home
        os.environ[_PID] = str(os.getpid())
        tempfile.tempdir = home  # for its sockets
        runpy.run_module("bentoml", run_name="__main__")


if __name__ == "__main__":
    _supervise()
