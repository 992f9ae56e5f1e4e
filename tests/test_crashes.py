"""A command that is killed or fills the disk leaves the old release serving, and a rerun gives the clean result."""

import shutil
import signal
import subprocess
from contextlib import suppress

import numpy as np
import polars as pl
import pytest

import ltr
from ltr.features.events.ingest.ingest import ingest
from ltr.features.events.log import EventLog
from ltr.releases import read_release
from ltr.workspace import Workspace
from tests.faults import run_ltr

pytestmark = pytest.mark.endurance

KILLS = {"index": 14, "ingest": 6, "train": 3}


def state_of(workspace):
    """What a user would notice: the results and their scores, the events, and the live trees."""
    searcher, model = ltr.load(workspace.root), read_release(workspace).model
    replies = [searcher.search(query) for query in ("kettle", "quiet fan")]
    trees = (workspace.models / model / "searches-general.txt").read_text() if model else None
    events = EventLog(workspace.events).impressions().write_csv()
    return [(reply["hits"], reply["degraded"]) for reply in replies], hash(events), hash(trees)


@pytest.fixture(scope="module", params=list(KILLS))
def job(request, plain_shop, champion_shop, copy_of, day_of_clicks):
    """A workspace with work waiting, the command, and the states before and after a clean run."""
    command, workspace = [request.param], copy_of(plain_shop if request.param == "train" else champion_shop)
    day_of_clicks(workspace, 1, 1500).write_csv(clicks := workspace.root / "clicks.csv")
    if request.param == "index":
        pl.read_csv(workspace.catalog).head(300).with_columns(pl.col("price") + 1).write_csv(workspace.catalog)
    elif request.param == "ingest":
        command.append(clicks)
    else:
        ingest(workspace, [clicks])
    status, changes = run_ltr((clean := copy_of(workspace)).root, *command)
    before, after = state_of(workspace), state_of(clean)
    assert (status, before != after) == (0, True)
    return workspace, command, changes, before, after


def assert_recovers(workspace, job, failed):
    _, command, _, before, after = job
    assert state_of(workspace) in ([before, after] if failed else [after])
    assert run_ltr(workspace.root, *command)[0] == 0
    assert state_of(workspace) == after
    assert not list(workspace.state.rglob(".staging-*"))


def test_sigkill_at_many_points(job, copy_of):
    original, command, changes, *_ = job
    for point in np.unique(np.linspace(1, changes, KILLS[command[0]]).round()).astype(int).tolist():
        workspace = copy_of(original)
        assert run_ltr(workspace.root, *command, kill_at=point)[0] == -signal.SIGKILL, point
        assert_recovers(workspace, job, failed=True)


@pytest.mark.parametrize("largest_file", [0, 20_000])
def test_writes_that_fail(job, copy_of, largest_file):
    workspace = copy_of(job[0])
    assert run_ltr(workspace.root, *job[1], largest_file=largest_file)[0] == 1
    assert_recovers(workspace, job, failed=True)


@pytest.fixture
def small_disk(tmp_path):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=40m", "tmpfs", tmp_path], capture_output=True).returncode:
        pytest.skip("this user cannot mount a small disk")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


@pytest.mark.parametrize("spare", [0, 1_000_000])
def test_a_disk_that_fills_up(job, small_disk, spare):
    workspace = Workspace.open(shutil.copytree(job[0].root, small_disk / "shop"))
    with suppress(OSError):
        (small_disk / "ballast").write_bytes(bytes(shutil.disk_usage(small_disk).free - spare))
    status, _ = run_ltr(workspace.root, *job[1])
    assert status == 1 or (spare and status == 0)
    assert ltr.load(workspace.root).search("kettle", log=spare == 0)["hits"]
    (small_disk / "ballast").unlink()
    assert_recovers(workspace, job, failed=status)
