import ltr
from ltr.index.build.update import update_index


def test_a_release_that_would_not_load_is_tried_again(make_workspace, monkeypatch):
    monkeypatch.setattr("ltr.serving.searcher.RETRY_SECONDS", 0)
    workspace = make_workspace(["red lamp", "blue lamp"])
    searcher = ltr.load(workspace.root)
    folder = workspace.indexes / update_index(workspace, delete=["0"]).index
    away = folder.rename(workspace.root / "away")
    assert len(searcher.search("lamp")["hits"]) == 2
    away.rename(folder)
    assert len(searcher.search("lamp")["hits"]) == 1
