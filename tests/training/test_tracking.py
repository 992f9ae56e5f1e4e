import os
import shutil

import pytest

from ltr.catalog.setup import create_workspace
from ltr.errors import DamagedError
from ltr.training.tracking.tracking import Tracker
from ltr.workspace import Workspace


def test_a_workspaces_own_store_is_not_passed_on_to_child_processes(tmp_path):
    (tmp_path / "catalog.csv").write_text("id,title\n1,Oak table\n2,Desk lamp\n")
    assert str(tmp_path) in Tracker(create_workspace(tmp_path, tmp_path / "catalog.csv")).uri
    assert "MLFLOW_TRACKING_URI" not in os.environ


def test_a_damaged_store_is_named_and_its_remedy_works(champion_shop, copy_of):
    workspace = copy_of(champion_shop)
    with workspace.runs.open("r+b") as file:
        file.seek(8192)
        file.write(b"\xff" * 8192)
    with pytest.raises(DamagedError, match=r"mlflow\.db cannot be read.*move it away"):
        Tracker(workspace)
    workspace.runs.unlink()
    shutil.move(workspace.root, moved := workspace.root.with_name("mended"))  # MLflow keeps a connection to each path
    assert Tracker(Workspace.open(moved)).experiment_id
