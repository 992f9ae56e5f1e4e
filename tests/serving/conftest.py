import subprocess
import time
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import httpx
import psutil
import pytest


@pytest.fixture(scope="session")
def eventually():
    def wait(condition, seconds=120):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                if condition():
                    return True
            time.sleep(0.2)
        return False

    return wait


@pytest.fixture(scope="session")
def serve(ltr_command, environment, free_port, eventually):
    """The real BentoML service, with two workers. MLflow is down throughout."""

    @contextmanager
    def running(workspace, *, as_admin=True, **variables):
        port = free_port()
        command = [ltr_command, "serve", "--port", str(port), "--workers", "2"]
        variables |= environment | {"MLFLOW_TRACKING_URI": f"http://127.0.0.1:{free_port()}"}
        # A connection for each request, so that both workers get some.
        headers = {"connection": "close"}
        with (
            subprocess.Popen(command, cwd=workspace.root, env=variables, start_new_session=True) as process,
            httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, trust_env=False, timeout=60) as client,
        ):
            try:
                assert eventually(lambda: client.get("/readyz").status_code == 200)
                if as_admin and "LTR_ADMIN_KEY" not in variables:
                    client.headers["authorization"] = f"Bearer {workspace.admin_key.read_text()}"
                yield SimpleNamespace(process=psutil.Process(process.pid), client=client)
            finally:
                process.terminate()

    return running
