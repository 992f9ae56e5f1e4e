"""`ltr ui`: become MLflow's own server, on this workspace's store."""

import os
import sys
from urllib.parse import urlsplit

from ltr.runtime.ports import require_free_port
from ltr.training.tracking.tracking import Tracker
from ltr.workspace import Workspace


def open_ui(workspace: Workspace, port: int) -> None:
    tracker = Tracker(workspace)
    page = f"/#/experiments/{tracker.experiment_id}/runs"
    server = urlsplit(tracker.uri)
    if tracker.uri.startswith("databricks"):
        print(f"The runs are on Databricks, in the experiment {tracker.experiment_name}")
        return
    if server.scheme in ("http", "https"):
        host = server.netloc.rpartition("@")[2]  # without any password
        address = server._replace(netloc=host).geturl().rstrip("/")
        print(f"MLFLOW_TRACKING_URI names a server, so the runs are at {address}{page}")
        return
    require_free_port("127.0.0.1", port)
    print(f"The runs will be at http://127.0.0.1:{port}{page} in a few seconds. Ctrl-C stops it.", flush=True)
    workspace.mlflow.mkdir(parents=True, exist_ok=True)
    workspace.ui_port.write_text(str(port), encoding="utf-8")  # for the search page's link
    os.chdir(workspace.mlflow)  # the server imports from its folder, and makes its own files there
    environment = os.environ | {
        "MLFLOW_BACKEND_STORE_URI": tracker.uri,  # not an argument, where a password would show in `ps`
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # half a dozen idle processes that runs do not need
    }
    arguments = ["-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    os.execve(sys.executable, [sys.executable, *arguments], environment)
