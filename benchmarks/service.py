"""The real service, started for a benchmark."""

import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from ltr.workspace import Workspace

LTR = str(Path(sys.executable).with_name("ltr"))


@contextmanager
def service(workspace: Workspace, workers: int) -> Iterator[httpx.Client]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [LTR, "-C", str(workspace.root), "serve", "--port", str(port), "--workers", str(workers)]
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60)
    with subprocess.Popen(command, stdout=sys.stderr, start_new_session=True) as process, client:
        try:
            while process.poll() is None:
                with suppress(httpx.TransportError):
                    if client.get("/readyz").is_success:
                        break
                time.sleep(0.5)
            yield client
        finally:
            process.terminate()
