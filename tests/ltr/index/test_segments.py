"""An index that grows by segments, goes approximate, and is built in parts."""

import gc
import json
import random
import weakref
from contextlib import suppress
from functools import partial

import numpy as np
import polars as pl
import pytest

import ltr
from ltr.catalog import items
from ltr.errors import InputError
from ltr.features.model.assembly import assemble
from ltr.index.build import versions
from ltr.index.build.catch_up import catch_up
from ltr.index.build.update import update_index
from ltr.index.embedded.segments import codes, embedding, vectors
from ltr.index.interface import Scope, Selection, VectorSearch
from ltr.neural import bulk
from ltr.neural.encoder import Encoder

WORDS = ["red", "blue", "lamp", "kettle", "RTX-4090", "水壶", "steel", "oak", "desk", "the", "the", "the"]
COLUMNS = {"title": "title", "tags": "keyword", "price": "number", "added": "date"}


def product(draw, number):
    tags = draw.sample(["New", "new", "sale", f"only{number}"], 2)
    title = " ".join(draw.choices(WORDS, k=draw.randint(1, 6)))
    return {
        "id": f"p{number}",
        "title": title,
        "tags": tags,
        "price": draw.choice([1, 2, None]),
        "added": f"202{number % 4}",
    }


def index_of(workspace):
    return assemble(workspace).retriever.index


@pytest.mark.parametrize("neural", [False, True])
@pytest.mark.slow
def test_many_segments_answer_as_one_new_one_does(make_workspace, monkeypatch, neural):
    monkeypatch.setattr(versions, "SMALLEST", 1)
    draw, recall = random.Random(0), {"bm25_depth": 8, "vector_depth": 0}
    rows = {number: product(draw, number) for number in range(200)}
    updated, most = make_workspace(list(rows.values()), columns=COLUMNS, neural=neural, recall=recall), 0
    for changes in (30, 5, 1, 1, 0, 90):
        rows |= {number: product(draw, number) for number in draw.sample(range(220), changes)}
        rows.pop(draw.choice(list(rows)))
        rows[draw.choice(list(rows))]["price"] = 7
        updated.catalog.write_text("\n".join(map(json.dumps, rows.values())))
        update_index(updated)
        most = max(most, len(index_of(updated).manifest.segments))
        fresh = make_workspace(list(rows.values())[::-1], columns=COLUMNS, neural=neural, recall=recall)
        engines = [ltr.load(each.root) for each in (updated, fresh)]
        for query in ("the red lamp", "rtx 4090 oak", '"steel desk"', "kettle -blue", "水壶", "only7", "ketle red", ""):
            for options in (
                {"facets": ["tags"], "explain": True},
                {"sort": "-price", "filters": {"tags": "new", "added": 2021}},
            ):
                ours, theirs = (searcher.search(query, ranker="blend", **options) for searcher in engines)
                assert [ours[key] for key in ("hits", "corrected_query")] == [
                    theirs[key] for key in ("hits", "corrected_query")
                ]
                assert ours.get("facets") == theirs.get("facets")
    assert (most >= 3, len(index_of(updated).manifest.segments)) == (True, 1)


def test_an_edit_leaves_the_large_segments_files_as_they_are(make_workspace, monkeypatch):
    monkeypatch.setattr(versions, "SMALLEST", 1)
    workspace = make_workspace([f"lamp number {n}" for n in range(50)])
    (postings,) = workspace.indexes.glob("*/*/posting_rows.npy")
    inode = postings.stat().st_ino
    ltr.load(workspace.root).edit(put={"new": {"title": "kettle"}}, delete=["3"])
    catch_up(workspace)
    index = index_of(workspace)
    assert [segment.rows for segment in index.manifest.segments] == [50, 1]
    assert (index.folder / postings.parent.name / postings.name).stat().st_ino == inode


def test_a_replaced_index_is_freed_at_once(make_workspace):
    searcher = ltr.load((workspace := make_workspace([product(random.Random(0), 1)], columns=COLUMNS)).root)
    searcher.search("", sort="price", filters={"tags": "new"})
    first = weakref.ref(searcher.cascade.retriever.index.rows)
    searcher.edit(put={"new": {"title": "kettle"}})
    catch_up(workspace)
    gc.disable()
    try:
        searcher.refresh()
        assert first() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("cells_from", [codes.CELLS_FROM, 0])
def test_vector_search_goes_approximate_and_keeps_its_recall_under_filters(
    indexed_shop, shop, copy_of, monkeypatch, cells_from
):
    monkeypatch.setattr(embedding, "write_codes", partial(codes.write_codes, cells_from=cells_from))
    monkeypatch.setattr(vectors, "EXACT_UP_TO", 100)
    monkeypatch.setattr(codes, "CHECKED_DEPTH", 10)
    pl.read_csv((workspace := copy_of(indexed_shop)).catalog).head(390).write_csv(workspace.catalog)
    monkeypatch.setattr(versions, "MOST_DEAD", 0)
    report = update_index(workspace)
    exact, approximate = assemble(indexed_shop).retriever, index_of(workspace)
    assert (report.embedded, report.vector_recall >= 0.97) == (0, True)
    assert approximate.manifest.segments[0].approximation.shortlist < 100
    ids = approximate.listing["_id"].to_list()
    for scope in (Scope(only=Selection(ids=tuple(ids[::step]))) for step in (1, 10, 100)):
        shares = []
        for query in shop.judgments["query"].unique(maintain_order=True)[:60]:
            vector = exact.encoder.encode_query(query)
            searches = {"vector": VectorSearch(vector, 10)}
            wanted, found = (index.recall(searches, scope)["vector"] for index in (exact.index, approximate))
            shares.append(len(set(wanted) & set(found)) / len(wanted))
        assert np.mean(shares) > 0.95


def test_an_interrupted_build_embeds_only_what_it_had_not_reached(make_workspace, monkeypatch):
    monkeypatch.setattr(versions, "EMBEDDED_CHUNK_ROWS", 4)
    monkeypatch.setattr(embedding, "WORTH_KEEPING", 1)
    workspace, embed, calls = make_workspace(["lamp"], neural=True), Encoder.encode_passages, []
    workspace.catalog.write_text("\n".join(json.dumps({"id": n, "title": f"kettle {n}"}) for n in range(10)))

    def interrupted(encoder, texts):
        calls.append(texts)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return embed(encoder, texts)

    monkeypatch.setattr(Encoder, "encode_passages", interrupted)
    with suppress(KeyboardInterrupt):
        update_index(workspace)
    assert (update_index(workspace).embedded, list(workspace.indexes.glob(".*"))) == (2, [])
    fresh = make_workspace([f"kettle {n}" for n in range(10)], neural=True)
    np.testing.assert_array_equal(*(index_of(each).vectors_of(list("0123456789")) for each in (workspace, fresh)))


@pytest.mark.parametrize("device", ["cpu", "no-such-device"])
@pytest.mark.slow
def test_embedding_on_a_device_agrees_with_onnx_or_falls_back_to_it(indexed_shop, monkeypatch, capsys, device):
    monkeypatch.setenv("LTR_DEVICE", device)
    monkeypatch.setattr(bulk, "WORTH_STARTING", 1)
    encoder, texts = assemble(indexed_shop).retriever.encoder, ["a quiet desk fan", "steel kettle"]
    with bulk.bulk_encoder(encoder) as encode:
        cosines = np.vecdot(encode(texts), encoder.encode_passages(texts))
    assert (cosines.min() > 0.97, cosines.min() > 0.99999) == (True, device != "cpu")


def test_a_catalog_read_in_parts_is_the_same_and_its_duplicates_are_found(make_workspace, configure, monkeypatch):
    draw = random.Random(1)
    whole = make_workspace(rows := [product(draw, number) for number in range(30)], columns=COLUMNS)
    monkeypatch.setattr(items, "CATALOG_PART_ROWS", 7)
    parted = configure(make_workspace(rows[:1], columns=COLUMNS).root, catalog={"path": "parts.parquet"})
    pl.DataFrame([*rows, rows[2]]).write_parquet(parted.catalog)
    update_index(parted)
    assert index_of(parted).sample(99, 0).equals(index_of(whole).sample(99, 0))
    pl.DataFrame([*rows, rows[2] | {"title": "other"}]).write_parquet(parted.catalog)
    with pytest.raises(InputError, match="row 31: id 'p2' is also at row 3"):
        update_index(parted)
    update_index(configure(parted.root, catalog={"duplicates": "last"}))
    assert index_of(parted).fields("p2", ["title"]) == {"title": "other"}
