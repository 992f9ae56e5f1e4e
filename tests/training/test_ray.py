"""Two real Ray nodes on loopback, each with a temporary folder of its own. The shop is generated."""

import runpy
import secrets
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest

from ltr.catalog.setup import create_workspace
from ltr.errors import InputError, LtrError
from ltr.features.lifecycle.journal import training_inputs
from ltr.features.model.assembly import assemble
from ltr.index.build.update import update_index
from ltr.runtime import ray_tasks
from ltr.runtime.portable import Portable
from ltr.runtime.workers import workers
from ltr.training.data import table, whole_log
from ltr.training.data.dataset import load_dataset

SCRIPT = Path(__file__).with_name("ray_nodes.py")
OWN_FEATURE = """
from ltr.features.registry import Column, feature

@feature
def id_length(candidates, history):
    yield Column("id_length", [len(each) + len(candidates.typed) for each in candidates.ids])
"""


class Nodes:
    def __init__(self, process, home):
        self._process = process
        self._home = home
        self.head_folder, self.address, _ = self.add()

    def add(self):
        folder = Path(tempfile.mkdtemp(dir=self._home))
        print(folder, file=self._process.stdin, flush=True)
        address, raylet = self._process.stdout.readline().split()
        return folder, address, psutil.Process(int(raylet))


@pytest.fixture(scope="module")
def nodes(environment):
    home = Path(tempfile.mkdtemp())  # pytest's own are too long for the path of a socket
    token = secrets.token_hex()
    variables = environment | runpy.run_path(str(SCRIPT))["environment"](home) | {"RAY_AUTH_TOKEN": token}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        pytest.MonkeyPatch.context() as patch,
        subprocess.Popen([sys.executable, SCRIPT], env=variables, text=True, **pipes) as process,
    ):
        patch.setenv("RAY_AUTH_TOKEN", token)
        yield Nodes(process, home)
    shutil.rmtree(home, ignore_errors=True)


@pytest.fixture
def doomed_node(nodes, monkeypatch):
    """A second node, killed with all its processes once it is at work. Returns the files that it had been sent."""
    folder, _, raylet = nodes.add()
    sent = []
    result_of = ray_tasks._result_of

    def after_a_kill(ray, reference, address):
        while not sent and not ray.wait([reference], timeout=0.01)[0]:
            if any(folder.glob("ltr-job-*/whole")):
                sent.extend(path.name for path in folder.glob("ltr-job-*/files/**/*"))
                for process in [raylet, *raylet.children(recursive=True)]:
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
        return result_of(ray, reference, address)

    monkeypatch.setattr(ray_tasks, "_result_of", after_a_kill)
    return sent


def segment_files(workspace):
    checksums = assemble(workspace).retriever.index.manifest.checksums
    return {name.split("/", 1)[1]: each for name, each in checksums.items() if "/" in name}


@pytest.mark.slow
def test_losing_a_node_midway_leaves_the_index_as_one_machine_builds_it(
    nodes, doomed_node, indexed_shop, configure, tmp_path
):
    shutil.copy(indexed_shop.catalog, tmp_path)
    create_workspace(tmp_path, tmp_path / "catalog.csv")
    update_index(workspace := configure(tmp_path, compute={"ray": nodes.address}))
    assert "model.onnx" in doomed_node
    assert "passages.faiss" in segment_files(workspace)
    assert segment_files(workspace) == segment_files(indexed_shop)
    assert not any(nodes.head_folder.glob("ltr-job-*"))


def test_losing_a_node_midway_leaves_the_counters_and_table_as_one_machine_has_them(
    nodes, doomed_node, shop_with_clicks, configure, monkeypatch
):
    monkeypatch.setattr(whole_log, "PART_SEARCHES", 500)
    monkeypatch.setattr(table, "GROUPS_A_PART", 25)
    root = shop_with_clicks(searches=1500).root
    (root / "mine.py").write_text(OWN_FEATURE)
    alone = configure(root, training={"max_searches": 1000, "feature_modules": ["mine.py"]})
    on_ray = configure(root, compute={"ray": nodes.address})
    assert training_inputs(alone) == training_inputs(on_ray)

    ours, theirs = (load_dataset(each, assemble(each)) for each in (alone, on_ray))
    assert ours.summary.counts == theirs.summary.counts
    assert ours.summary.counts["counted_searches"] > 1400
    for our_history, their_history in zip(ours.searches.histories, theirs.searches.histories, strict=True):
        assert our_history.clicks.pairs.equals(their_history.clicks.pairs)

    ours, theirs = table.build_table(ours), table.build_table(theirs)
    assert {"mine.py", "model.onnx", "passages.faiss"} <= set(doomed_node)
    assert ours.rows.equals(theirs.rows)
    assert (ours.features.names[-1], ours.rows.height > 5000) == ("id_length", True)
    np.testing.assert_array_equal(ours.features.values, theirs.features.values)
    assert not any(nodes.head_folder.glob("ltr-job-*"))


def run_on(address):
    with workers(abs, Portable(abs), address) as map_parts:
        return list(map_parts([-1]))


@pytest.mark.slow
def test_a_node_with_another_ltr_is_named(nodes, monkeypatch):
    monkeypatch.setattr(ray_tasks, "__version__", "9.9")
    with pytest.raises(LtrError, match=r"needs ltr 9\.9, but \S+ has ltr \d"):
        run_on(nodes.address)


def test_a_cluster_that_is_not_there_is_told_at_once(free_port):
    with pytest.raises(LtrError, match=r"Cannot reach the Ray cluster at 127\.0\.0\.1:\d+ .* clear compute\.ray"):
        run_on(f"127.0.0.1:{free_port()}")


def test_without_the_extra_its_install_command_is_given_and_searching_needs_none(
    make_workspace, titles, monkeypatch, free_port
):
    monkeypatch.setitem(sys.modules, "ray", None)
    address = f"127.0.0.1:{free_port()}"
    assert titles(make_workspace(["lamp"], compute={"ray": address}), "lamp") == ["lamp"]
    with pytest.raises(InputError, match=r"pip install 'ltr\[ray\]'"):
        run_on(address)
