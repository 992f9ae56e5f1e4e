"""`ltr serve`: check what would otherwise fail inside a worker, then become the BentoML server."""

import os
import sys
from typing import NoReturn

from ltr.errors import InputError, LtrError
from ltr.features.model.assembly import open_index
from ltr.index.build.migration import require_live_index
from ltr.neural.cache import prepare
from ltr.runtime.ports import is_loopback, require_free_port
from ltr.runtime.processes import python_running
from ltr.runtime.progress import note
from ltr.serving.http.keys import ADMIN_KEY, PUBLIC_KEY, Keys
from ltr.workspace import Workspace

SERVICE = "ltr.serving.service:Search"
# Requests run side by side; a thread pool inside each would only fight them for the cores.
ONE_THREAD = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "POLARS_MAX_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
}


def serve(workspace: Workspace, host: str, port: int, workers: int) -> NoReturn:
    index = require_live_index(workspace)
    keys = Keys.of(workspace)
    if not keys.are_required and not is_loopback(host):
        raise InputError(f"{host} can be reached from other machines. Set {PUBLIC_KEY} and {ADMIN_KEY} first.")
    open_index(workspace.indexes / index)
    require_free_port(host, port)
    if name := workspace.settings.models.cross_encoder:
        try:
            prepare(name, "cross-encoder", workspace.root)
        except LtrError as error:
            note(f"Serving without the cross-encoder. {error}")
    if not os.access(workspace.state, os.W_OK):
        note(f"{workspace.state} is read-only, so searches are not logged, and feedback and edits are refused.")
    page = f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"
    note(f"Starting the service at {page}, which takes a few seconds. Ctrl-C stops it.")
    if keys.admin != os.environ.get(ADMIN_KEY, "").strip():
        note(f"Search page, with the admin key: {page}#key={keys.admin}")

    environment = os.environ | ONE_THREAD | {"LTR_WORKSPACE": str(workspace.root), "LTR_WORKERS": str(workers)}
    command = python_running("ltr.serving.supervisor", "serve", SERVICE, "--host", host, "--port", port)
    sys.stdout.flush()
    os.execve(sys.executable, command, environment)
