import os

from ltr.catalog.setup import create_workspace
from ltr.training.tracking import Tracker


def test_a_workspaces_own_store_is_not_passed_on_to_child_processes(tmp_path):
    (tmp_path / "catalog.csv").write_text("id,title\n1,Oak table\n2,Desk lamp\n")
    assert str(tmp_path) in Tracker(create_workspace(tmp_path, tmp_path / "catalog.csv")).uri
    assert "MLFLOW_TRACKING_URI" not in os.environ
