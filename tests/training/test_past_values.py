"""A click is learnt with the numbers that its document had then."""

from datetime import UTC, datetime

import polars as pl

import ltr
from ltr.catalog.past import compact, record_changes
from ltr.features.model.assembly import assemble
from ltr.index.build.update import update_index
from ltr.training.data.click_log import VERSIONS_A_STRETCH
from ltr.training.data.dataset import load_dataset
from ltr.training.data.table import build_table
from ltr.training.labels.labels import clicks_behind_labels, count_unlabelled_clicks


def test_each_click_meets_the_price_and_stock_of_its_day(make_workspace):
    rows = [{"title": f"{colour} lamp", "price": 10, "stock": 5} for colour in ("red", "blue")]
    workspace = make_workspace(rows, columns={"title": "title", "price": "number", "stock": "number"})
    searcher, expected = ltr.load(workspace.root), {}
    for price, stock in [(10, 5), (99, 5), (99, None), (10, 0)]:
        catalog = pl.read_ndjson(workspace.catalog)
        pl.DataFrame(
            [catalog.row(0, named=True) | {"price": price, "stock": stock}, catalog.row(1, named=True)]
        ).write_ndjson(workspace.catalog)
        update_index(workspace)
        for query in ("lamp", "lamp", "red lamp"):
            search = searcher.search(query, log=True)["search_id"]
            searcher.feedback(search, "0")
            expected[search] = price, stock
    workspace.catalog.write_text(workspace.catalog.read_text().replace("10", "12345"))
    update_index(workspace)

    data = load_dataset(workspace, assemble(workspace))
    table = build_table(data)
    clicks = clicks_behind_labels(table, data.searches.shown).filter("clicked")
    values = pl.DataFrame(table.features.select(["value.price", "value.stock"])[clicks["row"]], orient="row")
    assert set(zip(clicks["search_id"], values.fill_nan(None).rows(), strict=True)) == set(expected.items())


def test_no_click_is_lost_however_often_prices_change(make_workspace):
    workspace = make_workspace([{"title": "lamp", "price": 0}] * 6, columns={"title": "title", "price": "number"})
    searcher = ltr.load(workspace.root)
    expected = {}
    for price in range(-30, 0):
        search = searcher.search("lamp", log=True)["search_id"]
        searcher.feedback(search, "3")
        expected[search] = price
        before = pl.DataFrame({"_id": list("012345"), "price": float(price)})
        record_changes(workspace.past_values, before, before.with_columns(pl.col("price") + 1))

    data = load_dataset(workspace, assemble(workspace))
    table = build_table(data)
    clicks = clicks_behind_labels(table, data.searches.shown).filter("clicked")
    prices = table.features.select(["value.price"])[clicks["row"], 0]
    assert set(zip(clicks["search_id"], prices, strict=True)) == set(expected.items())
    assert count_unlabelled_clicks(table, data.searches.shown) == 0
    assert table.rows["group"].value_counts()["count"].max() <= VERSIONS_A_STRETCH + 2 * 6


def test_compacting_keeps_every_value_until_a_retention_has_passed_it(tmp_path, monkeypatch):
    def change(old):
        record_changes(tmp_path, *(pl.DataFrame({"_id": ["a"], "price": [float(each)]}) for each in (old, old + 1)))
        return datetime.now(UTC)

    def kept():
        return sorted(pl.read_parquet(tmp_path / "*.parquet")["value"])

    moments = list(map(change, range(3)))
    compact(tmp_path)
    assert (kept(), len(list(tmp_path.iterdir()))) == ([0, 1, 2], 1)
    change(3)
    compact(tmp_path, moments[0])
    assert kept() == [1, 2, 3]
    monkeypatch.setattr("ltr.catalog.past.SETTLED_BYTES", 0)
    moment = change(4)
    change(5)
    compact(tmp_path, moment)
    assert kept() == [5]
