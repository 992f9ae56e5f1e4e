from concurrent.futures import ThreadPoolExecutor

import pytest

from ltr.errors import InputError, LtrError
from ltr.index.build.update import update_index
from ltr.releases import promote, promote_over, read_release, resume, roll_back, write_release
from ltr.storage.atomic import staged_file, staged_folder


@pytest.fixture
def workspace(make_workspace):
    workspace = make_workspace(["kettle"])
    for model in "abc":
        (workspace.models / model).mkdir(parents=True)
    return workspace


def test_rollbacks_undo_promotions_one_by_one_and_leave_the_index(workspace):
    for model in ("a", "b", "b"):
        promote(workspace, model, "")
    write_release(workspace, read_release(workspace), index="newer")
    assert [roll_back(workspace), resume(workspace), roll_back(workspace)] == ["a", True, None]
    assert read_release(workspace).index == "newer"
    with pytest.raises(InputError, match="nothing to roll back"):
        roll_back(workspace)


def test_a_rollback_pauses_the_gate_until_it_is_resumed(workspace):
    promote(workspace, "a", "")
    roll_back(workspace)
    promote(workspace, "b", "by hand")
    assert "ltr resume" in promote_over(workspace, "c", "", rival="b")
    assert (resume(workspace), resume(workspace)) == (True, False)
    assert (promote_over(workspace, "c", "", rival="b"), read_release(workspace).model) == (None, "c")


def test_the_gate_does_not_replace_a_model_that_it_never_met(workspace):
    promote(workspace, "b", "by hand, during training")
    assert "by hand" in promote_over(workspace, "c", "", rival=None)
    assert read_release(workspace).model == "b"


def test_a_rollback_to_a_pruned_model_is_refused(workspace):
    for model in "ab":
        promote(workspace, model, "")
    (workspace.models / "a").rmdir()
    with pytest.raises(InputError, match="no longer stored"):
        roll_back(workspace)


def test_a_second_writer_is_refused(workspace):
    with workspace.writing(), ThreadPoolExecutor() as pool, pytest.raises(LtrError, match="Another ltr command"):
        pool.submit(update_index, workspace).result()


def test_a_failed_write_leaves_what_was_there(tmp_path):
    (tmp_path / "file").write_text("old")
    for staged, name in ((staged_file, "file"), (staged_folder, "folder")):
        with pytest.raises(OSError, match="full"), staged(tmp_path / name) as path:
            (path / "part" if path.is_dir() else path).write_text("new")
            raise OSError("disk full")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("file", "old")]
