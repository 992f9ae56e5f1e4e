"""A file that cannot be rebuilt is missed when it goes, and damage is never served."""

import shutil
import sqlite3

import pytest

import ltr
from ltr.errors import DamagedError, LtrError, RequestError
from ltr.index.build.catch_up import catch_up
from ltr.results import NightlyError
from ltr.serving.index_watch import IndexWatch

CLICKS = "search_id,timestamp,query,doc_id,position,clicked,user_id\n{0},2025-01-01T10:00:00Z,lamp,0,1,1,{0}\n"


@pytest.fixture
def pipeline(make_workspace):
    pipeline = ltr.Pipeline(make_workspace(["red lamp", "blue lamp"], nightly={"sources": ["*.csv"]}).root)
    for user in ("ann", "bob"):
        (pipeline.folder / f"{user}.csv").write_text(CLICKS.format(user))
    pipeline.ingest(pipeline.folder / "ann.csv")
    return pipeline


def missing(pipeline):
    return [problem.split()[0].rpartition("/")[2] for problem in pipeline.status().problems if "accept-loss" in problem]


def test_clicks_after_the_live_log_was_moved_away_are_kept_or_refused(pipeline, tmp_path):
    searcher = ltr.load(pipeline.folder)
    before = searcher.search("lamp", log=True)
    searcher.feedback(before["search_id"], "0")
    shutil.move(pipeline.workspace.events / "live.sqlite", pipeline.folder / "moved.sqlite")
    with pytest.raises(RequestError, match="no such search"):
        searcher.feedback(before["search_id"], "1")
    searcher.feedback(searcher.search("lamp", log=True)["search_id"], "1")
    assert (pipeline.status().clicks, missing(pipeline)) == (2, ["live.sqlite"])
    assert sqlite3.connect(pipeline.folder / "moved.sqlite").execute("SELECT doc_id FROM actions").fetchall() == [
        ("0",)
    ]
    assert [path.name for path in pipeline.accept_loss()] == ["live.sqlite"]
    assert missing(pipeline) == []


def test_a_deleted_product_stays_away_without_the_file_of_edits(pipeline):
    pipeline.index(delete=["1"])
    pipeline.workspace.edits.unlink()
    assert missing(pipeline) == ["edits.json"]
    assert (pipeline.index().documents, missing(pipeline)) == (1, [])
    pipeline.workspace.edits.unlink()
    shutil.rmtree(pipeline.workspace.indexes)
    with pytest.raises(DamagedError, match=r"edits\.json has gone missing"):
        pipeline.index()


def test_nothing_is_ingested_without_the_list_of_forgotten_people(pipeline):
    pipeline.forget("ann")
    (pipeline.workspace.events / "forgotten.json").unlink()
    with pytest.raises(DamagedError, match=r"forgotten\.json has gone missing"):
        pipeline.ingest(pipeline.folder / "ann.csv")
    assert (pipeline.status().searches, missing(pipeline)) == (0, ["forgotten.json"])


def test_a_missing_batch_fails_the_night_until_its_loss_is_accepted(pipeline):
    (pipeline.workspace.events / "clicks" / "000001.parquet").unlink()
    pipeline.ingest(pipeline.folder / "bob.csv")
    assert missing(pipeline) == ["000001.parquet"]
    with pytest.raises(LtrError, match="Then run this again"):  # it may be in the batch that comes back
        pipeline.forget("ann")
    pipeline.configure(nightly={"sources": []})
    pipeline.undo_ingest()
    with pytest.raises(NightlyError, match=r"000001\.parquet has gone missing"):
        pipeline.nightly()
    pipeline.accept_loss()
    assert pipeline.nightly().errors == []


def test_one_wrong_byte_in_the_postings_stops_searches_until_the_index_is_built_again(pipeline):
    searcher = ltr.load(pipeline.folder)
    watch = IndexWatch(searcher)
    with next(pipeline.workspace.indexes.glob("*/*/posting_rows.npy")).open("r+b") as postings:
        postings.seek(-1, 2)
        postings.write(b"\x7f")
    watch.check()
    searcher.edit(patch={"0": {}})  # the next version shares the damaged file
    catch_up(pipeline.workspace)
    searcher.refresh()
    watch.check()
    for search in (searcher.search, lambda query: ltr.load(pipeline.folder).search(query)):
        with pytest.raises(DamagedError, match=r"posting_rows\.npy is missing or changed"):
            search("lamp")
    pipeline.index()
    searcher.refresh()
    watch.check()
    assert len(searcher.search("lamp")["hits"]) == 2
