import pytest

from ltr.errors import InputError, LtrError
from ltr.releases import promote, read_release, release_index, roll_back
from ltr.storage import staged_file, staged_folder


def test_rollbacks_undo_promotions_one_by_one_and_leave_the_index(make_workspace):
    workspace = make_workspace(["kettle"])
    for model in ("a", "b", "b"):
        promote(workspace, model, "")
    release_index(workspace, "newer")
    assert [roll_back(workspace), roll_back(workspace)] == ["a", None]
    assert read_release(workspace).index == "newer"
    with pytest.raises(InputError, match="nothing to roll back"):
        roll_back(workspace)


def test_a_second_writer_is_refused(make_workspace):
    workspace = make_workspace(["kettle"])
    with workspace.writing(), pytest.raises(LtrError, match="Another ltr command"), workspace.writing():
        pass


def test_a_failed_write_leaves_what_was_there(tmp_path):
    (tmp_path / "file").write_text("old")
    for staged, name in ((staged_file, "file"), (staged_folder, "folder")):
        with pytest.raises(OSError, match="full"), staged(tmp_path / name) as path:
            (path / "part" if path.is_dir() else path).write_text("new")
            raise OSError("disk full")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("file", "old")]
