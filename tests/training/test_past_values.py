"""A click is learnt with the numbers that its document had then."""

import polars as pl

import ltr
from ltr.features.assembly import assemble
from ltr.index.build import update_index
from ltr.training.dataset import load_dataset
from ltr.training.labels import clicks_behind_labels
from ltr.training.table import build_table


def test_each_click_meets_the_price_and_stock_of_its_day(make_workspace):
    rows = [{"title": f"{colour} lamp", "price": 10, "stock": 5} for colour in ("red", "blue")]
    workspace = make_workspace(rows, columns={"title": "title", "price": "number", "stock": "number"})
    engine, expected = ltr.load(workspace.root), {}
    for price, stock in [(10, 5), (99, 5), (99, None), (10, 0)]:
        catalog = pl.read_ndjson(workspace.catalog)
        pl.DataFrame(
            [catalog.row(0, named=True) | {"price": price, "stock": stock}, catalog.row(1, named=True)]
        ).write_ndjson(workspace.catalog)
        update_index(workspace)
        for query in ("lamp", "lamp", "red lamp"):
            search = engine.search(query, log=True)["search_id"]
            engine.feedback(search, "0")
            expected[search] = price, stock
    workspace.catalog.write_text(workspace.catalog.read_text().replace("10", "12345"))
    update_index(workspace)

    retriever = assemble(workspace).retriever
    data = load_dataset(workspace, retriever)
    table = build_table(data, retriever)
    clicks = clicks_behind_labels(table, data.shown).filter("clicked")
    values = pl.DataFrame(table.features.select(["value.price", "value.stock"])[clicks["row"]], orient="row")
    assert set(zip(clicks["search_id"], values.fill_nan(None).rows(), strict=True)) == set(expected.items())
