"""What a release has stored opens, whole, in every later one."""

import json
import tarfile
from pathlib import Path

import pytest

import ltr
from ltr.catalog.past import PastValues
from ltr.features.events.ingest.sources import ingest_sources
from ltr.features.events.log import EventLog
from ltr.features.events.privacy.forgotten import Forgotten
from ltr.features.lifecycle.models import list_models
from ltr.index.build.migration import analysed_release
from ltr.index.build.update import update_index
from ltr.index.manifest import IndexManifest
from ltr.neural.encoder import Encoder
from ltr.serving.experiments.experiment_report import report_experiment
from ltr.workspace import Workspace
from tests.stored.make import contents, ranked


@pytest.mark.parametrize("archive", sorted(Path(__file__).parent.glob("*.tar.xz")), ids=lambda path: path.name)
def test_a_stored_workspace_opens_whole_and_carries_on(archive, tmp_path, monkeypatch):
    with tarfile.open(archive) as packed:
        packed.extractall(tmp_path, filter="data")
    workspace, expected = Workspace.open(tmp_path), json.loads((tmp_path / "expected.json").read_text())
    then = expected.pop("ranked", {})
    stored = IndexManifest.read(workspace.indexes / expected.pop("index"))
    with monkeypatch.context() as no_embedding:
        no_embedding.setattr(Encoder, "of", None)
        analysed_release(workspace)
    found = contents(workspace, expected["bm25"])
    assert IndexManifest.read(workspace.indexes / found.pop("index")).catalog == stored.catalog
    assert found | {"bm25": None} == expected | {"bm25": None}
    # A short list went on with documents that were only near in meaning.
    assert all(ids == expected["bm25"][query][: max(len(ids), 1)] for query, ids in found["bm25"].items())
    now = ranked(workspace, then)
    assert sum(now[query][:3] == then[query][:3] for query in then) >= 0.8 * len(then)
    reply = ltr.load(tmp_path).search(next(iter(expected["bm25"])))
    assert (reply["ranker"], reply["model"], reply["degraded"]) == ("lambdamart", expected["model"], [])
    assert [each.model for each in list_models(workspace) if each.live] == [expected["model"]]
    assert report_experiment(workspace).visitors == {"a": 1, "b": 1}
    assert Forgotten.read(EventLog(workspace.events).forgotten).until
    assert PastValues.read(workspace.past_values, EventLog(workspace.events).search_times().min())._changes.height

    assert not any(each.searches for each in ingest_sources(workspace).added.values())
    rebuilt = update_index(workspace)
    assert (rebuilt.documents, rebuilt.embedded) == (expected["documents"] - 1, 0)  # the edit that was waiting
    assert ltr.load(tmp_path).search("", filters={"price": 999})["hits"]
