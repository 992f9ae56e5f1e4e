"""The real service, started for a benchmark."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx

from ltr.workspace import Workspace

LTR = str(Path(sys.executable).with_name("ltr"))


@dataclass(frozen=True)
class Server:
    client: httpx.Client
    port: int
    pid: int


@contextmanager
def service(workspace: Workspace, workers: int, **variables: str) -> Iterator[Server]:
    """Its client sends no key."""
    with server([LTR, "-C", str(workspace.root), "serve", "--workers", str(workers)], **variables) as running:
        yield running


@contextmanager
def server(command: list[str], **variables: str) -> Iterator[Server]:
    """Yields once it is ready."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60)
    options = {"stdout": sys.stderr, "start_new_session": True, "env": os.environ | variables}
    with subprocess.Popen([*command, "--port", str(port)], **options) as process, client:
        try:
            while process.poll() is None:
                with suppress(httpx.TransportError):
                    if client.get("/readyz").is_success:
                        break
                time.sleep(0.05)
            yield Server(client, port, process.pid)
        finally:
            process.terminate()
