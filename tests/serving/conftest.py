import shutil
import subprocess
import time
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import httpx
import psutil
import pytest
from playwright.sync_api import sync_playwright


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
    def running(workspace, *, as_admin=True, workers=2, **variables):
        port = free_port()
        command = [ltr_command, "serve", "--port", str(port), "--workers", str(workers)]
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


@pytest.fixture(scope="module")
def browser():
    chromium = next(filter(None, map(shutil.which, ["chromium", "google-chrome", "chromium-browser"])), None)
    if chromium is None:
        pytest.skip("Chromium is not installed")
    quiet = ["background-networking", "component-update", "sync", "quic"]
    options = [*(f"--disable-{each}" for each in quiet), "--no-first-run"]
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium, args=options) as browser:
        yield browser
