"""Training replays the whole request. The catalogs are generated, and their visitors are simulated."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

import ltr
from ltr.errors import InputError
from ltr.features.history import History
from ltr.features.matrix import compute_features
from ltr.features.model.assembly import assemble
from ltr.ranking.messages import SearchRequest
from ltr.training.data.dataset import load_dataset
from ltr.training.data.pages import PageTable, draw_pages
from ltr.training.data.table import build_table

COLOURS = ["red", "green", "blue", "black"]
KINDS = [f"thing{chr(97 + n // 8)}{chr(97 + n % 8)}" for n in range(40)]
RANDOM = np.random.default_rng(0)
CATALOG = [
    {"title": f"{kind} {'very ' * (n % 3)}good", "colour": COLOURS[n % 4], "price": int(RANDOM.integers(10, 100))}
    for kind in KINDS
    for n in range(12)
]
FAVOURITES = {"de": "red", "fr": "green", "cn": "blue"}


@pytest.fixture(scope="module")
def shop(make_workspace):
    columns = {"title": "title", "colour": "keyword", "price": "number"}
    return make_workspace(CATALOG, columns=columns, context={"attributes": ["device", "country"]})


def appeal(doc_id, device, country):
    """Phones buy cheap and desktops dear, and each country has its colour."""
    product = CATALOG[int(doc_id)]
    by_price = 1 if (product["price"] < 55) == (device == "phone") else 0.3
    return 0.8 * by_price * (1 if product["colour"] == FAVOURITES[country] else 0.3) * (0.5 + 0.25 * (int(doc_id) % 3))


def trained_on_clicks(workspace):
    random = np.random.default_rng(1)
    start = datetime.now(UTC) - timedelta(days=2)
    rows = []
    for page in range(3000):
        kind = random.integers(len(KINDS))
        device, country = random.choice(["phone", "desktop"]), random.choice(list(FAVOURITES))
        for position, doc in enumerate(kind * 12 + random.permutation(12), start=1):
            clicked = random.random() < appeal(doc, device, country) * position**-0.4
            at = start + timedelta(seconds=10 * page)
            rows.append((page, at, KINDS[kind], doc, position, clicked, device.title(), country.upper()))
    names = ["search_id", "timestamp", "query", "doc_id", "position", "clicked", "Device", "country"]
    pl.DataFrame(rows, names, orient="row").write_csv(workspace.root / "log.csv")
    pipeline = ltr.Pipeline(workspace.root)
    pipeline.ingest(workspace.root / "log.csv")
    return pipeline.train()


@pytest.mark.slow
def test_visitors_whose_taste_depends_on_the_context_are_served_better_with_it(shop, copy_of):
    workspace = copy_of(shop)
    trained = trained_on_clicks(workspace)
    assert trained.promoted
    assert "for searches it uses the request's context" in trained.notes
    searcher = ltr.load(workspace.root)

    def mean_appeal(*told):
        appeals = []
        for device in ("phone", "desktop"):
            for country in FAVOURITES:
                context = {name: value for name, value in (("device", device), ("country", country)) if name in told}
                for kind in KINDS:
                    hits = searcher.search(kind, context=context, limit=3)["hits"]
                    appeals += [appeal(hit["id"], device, country) for hit in hits]
        return np.mean(appeals)

    assert mean_appeal("device", "country") > 1.5 * mean_appeal()
    assert min(mean_appeal("device"), mean_appeal("country")) > 1.1 * mean_appeal()
    for hit in searcher.search(KINDS[0], context={"device": "Phone", "country": "nowhere"}, explain=True)["hits"]:
        assert sum(hit["explain"]["contributions"].values()) == pytest.approx(hit["score"])
        assert hit["explain"]["features"]["context.device=phone"] == 1


def test_an_attribute_that_is_not_declared_is_refused_by_name(shop):
    with pytest.raises(InputError, match=r"context\.devise: is not in context\.attributes, which has: device, country"):
        ltr.load(shop.root).search("good", context={"devise": "phone"})


@pytest.fixture(scope="module")
def served(shop, copy_of, configure):
    """A workspace that has answered filtered requests under a hide rule, and the features of each hit as served."""
    workspace = configure(copy_of(shop).root, rules=[{"action": "hide", "ids": [str(n) for n in range(0, 480, 12)]}])
    searcher = ltr.load(workspace.root)
    features = {}
    for kind in KINDS[:6]:
        for filters in (None, {"price": {"lt": 70}}, {"colour": ["Green", "blue"]}):
            options = {"filters": filters, "context": {"device": "phone"}}
            reply = searcher.search(kind, log=True, **options)
            searcher.feedback(reply["search_id"], reply["hits"][1]["id"])
            candidates = searcher.cascade.gather(SearchRequest(query=kind, **options))
            matrix = compute_features(candidates, History())
            for hit in reply["hits"]:
                features[reply["search_id"], hit["id"]] = matrix.values[candidates.indices[hit["id"]]]
    return workspace, matrix.names, features


def test_the_table_has_the_features_that_were_served_under_each_filter(served):
    workspace, names, features = served
    data = load_dataset(workspace, assemble(workspace))
    table = build_table(data)
    rows = data.searches.shown.join(table.rows, ["scoped_key", "doc_id"])
    assert set(rows.select("search_id", "doc_id").rows()) == set(features)
    for search_id, doc_id, row in rows.select("search_id", "doc_id", "row").rows():
        np.testing.assert_array_equal(table.features.select(names)[row], features[search_id, doc_id])
    assert len({tuple(values) for values in features.values()}) > rows["doc_id"].n_unique()  # filters do move them


def test_so_has_the_table_of_pages(served):
    workspace, names, features = served
    data = load_dataset(workspace, assemble(workspace))
    table = PageTable.build(draw_pages(data.searches.shown, 100), data.searches, data)
    rows = table.rows.join(data.searches.shown.select("search", "search_id").unique(), "search", maintain_order="left")
    expected = [features[key] for key in rows.select("search_id", "doc_id").rows()]
    np.testing.assert_array_equal(table.features["general"].select(names), expected)
    assert (table.features["context"].select(["context.device=phone"]) == 1).all()


def test_a_click_outlives_its_price_and_its_filters_column(served, copy_of):
    pipeline = ltr.Pipeline(copy_of(served[0]).root)
    catalog = pipeline.workspace.catalog
    pl.read_ndjson(catalog).with_columns(price=500).write_ndjson(catalog)
    pipeline.configure(catalog={"columns": {"colour": "ignored"}})
    pipeline.index()
    data = load_dataset(pipeline.workspace, assemble(pipeline.workspace))
    assert data.summary.counts["searches_with_lost_filters"] == 6
    learnt = data.searches.shown.join(build_table(data).rows, ["scoped_key", "doc_id"], "semi")
    assert learnt["clicked"].sum() == 18
