"""Making a folder ready to serve as a replica, and keeping its background process running."""

import logging
import os
import subprocess
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ltr.errors import InputError, LtrError
from ltr.runtime.processes import python_running
from ltr.serving.replica.folder import claim
from ltr.storage.inventory import STATE_FOLDER

_MODULE = "ltr.serving.replica.__main__"


def prepare_replica(root: Path, name: str) -> None:
    """One that has served before starts with what it has, whether or not MLflow answers."""
    if not os.environ.get("MLFLOW_TRACKING_URI"):
        raise InputError("A replica follows an MLflow server: set MLFLOW_TRACKING_URI to its address.")
    root.mkdir(parents=True, exist_ok=True)
    with FileLock(root / ".start.lock"):
        claim(root, name)
        with suppress(Timeout), FileLock(root / STATE_FOLDER / "follow.lock", timeout=0):
            done = subprocess.run(
                python_running(_MODULE, root, "--once"), stderr=subprocess.PIPE, text=True, check=False
            )
            if done.returncode:
                if not (root / STATE_FOLDER / "release.json").exists():
                    raise LtrError(done.stderr.strip()[-1000:])
                logging.getLogger("ltr").warning("Serving the last good release: %s", done.stderr.strip()[-500:])


def keep_following(root: Path) -> None:
    """One worker runs it, for as long as both live."""
    with suppress(Timeout), FileLock(root / STATE_FOLDER / "follow.lock", timeout=0):
        # In a session of its own, or Ctrl-C would stop it before it has sent what is left.
        process = subprocess.Popen(python_running(_MODULE, root), stdin=subprocess.PIPE, start_new_session=True)
        raise LtrError(f"The replica's background process ended with status {process.wait()}.")
