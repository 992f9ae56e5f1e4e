"""Data as shops have it: judgments that recall misses, logs of clicks alone, and clicks in one department.

The shop is generated, and its visitors are simulated.
"""

from datetime import UTC, datetime, timedelta
from functools import cache

import polars as pl
import pytest

import ltr
from ltr.demo.visitors import Visitors, simulate
from ltr.features.events.log import with_query_keys
from ltr.features.model.assembly import assemble
from ltr.ranking.messages import SearchRequest
from ltr.training.data.dataset import load_dataset
from ltr.training.data.guessed_pages import MAX_SEARCHES_A_QUERY, with_counts_spread
from ltr.training.data.table import build_table
from ltr.training.gate.probing import Probed
from ltr.training.labels.click_model import OFF_PAGE, is_placed

START = datetime(2025, 1, 1, tzinfo=UTC)


def ingested(workspace, rows, **options):
    pipeline = ltr.Pipeline(workspace.root)
    rows.write_csv(workspace.root / "rows.csv")
    pipeline.ingest(workspace.root / "rows.csv", **options)
    return pipeline


def dataset(pipeline):
    return load_dataset(pipeline.workspace, assemble(pipeline.workspace))


def test_no_row_is_in_the_table_because_of_its_grade(make_workspace):
    titles = [f"lamp {'tall ' * n}" for n in range(80)] + ["chair"]

    def rows(relevant):
        grades = pl.DataFrame({"query": "lamp", "doc_id": relevant, "grade": 1})
        table = build_table(dataset(ingested(make_workspace(titles), grades, judgments=True)))
        return sorted(table.rows.filter(source="judgments")["doc_id"])

    assert rows(["0"]) == rows(["0", "70", "75", "80"])


def test_a_click_that_recall_would_miss_is_no_row_until_it_is_recalled(make_workspace):
    searches = [(n, START + timedelta(hours=n), "lamp", f"u{n}") for n in range(50)]
    log = pl.DataFrame(searches, ["search_id", "timestamp", "query", "user_id"], orient="row")
    log = log.join(pl.DataFrame({"doc_id": ["0", "1", "2"], "position": [1, 2, 3], "clicked": [0, 0, 1]}), how="cross")
    table = build_table(dataset(ingested(make_workspace(["lamp", "tall lamp", "torch"]), log)))
    with_torch = table.rows.filter(source="clicks", doc_id="2")
    assert table.rows.filter(source="clicks")["period"].n_unique() == 2
    assert with_torch.height == 1
    assert with_torch["period"].item() > 0


def test_a_bot_is_found_before_the_sample_hides_it(make_workspace):
    number = pl.int_range(6000)
    log = pl.select(
        search_id=number,
        timestamp=pl.lit(START) + pl.duration(minutes=number),
        query=pl.when(number % 2 == 0).then(pl.lit("lamp")).otherwise(pl.format("lamp {}", number % 600)),
        user_id=pl.when(number % 2 == 0).then(pl.lit("bot")).otherwise(number.cast(pl.String)),
        doc_id=0,
        position=1,
        clicked=number % 3 == 0,
    )
    data = dataset(ingested(make_workspace(["lamp"], training={"max_searches": 1000}), log))
    assert data.summary.counts["bot_searches"] == 3000
    assert "bot" not in data.searches.shown["user_id"]


def test_counts_become_searches_and_only_huge_ones_are_thinned():
    rows = {"query": ["a", "a", "b"], "doc_id": ["x", "y", "x"], "count": [9 * 10**8, 10**8, 7]}
    counted = pl.DataFrame(rows).with_columns(search_id=pl.lit("s"), timestamp=START, acted_at=START, search=0)
    spread, left_out = with_counts_spread(with_query_keys(counted), 200_000, seed=0)
    assert spread.filter(query="b").height == 7
    assert spread.filter(query="a", doc_id="y").height == pytest.approx(MAX_SEARCHES_A_QUERY / 10, rel=0.2)
    assert spread["search"].n_unique() == spread.height == 10**9 + 7 - left_out


def old_pages(workspace, sort_by=None):
    cascade = assemble(workspace)

    @cache
    def page(query):
        ids = [hit.id for hit in cascade.search(SearchRequest(query=query, ranker="bm25", limit=100)).hits]
        if sort_by:
            values = cascade.retriever.index.documents(ids, [sort_by])[sort_by].fill_null(0)
            ids = [doc_id for _, doc_id in sorted(zip(values, ids, strict=True))]
        return ids

    return page


@pytest.mark.slow
@pytest.mark.parametrize("sort_by", [None, "price"])
def test_the_old_engine_is_recognised_from_its_clicks_alone(plain_shop, copy_of, shop_judgments, sort_by):
    workspace = copy_of(plain_shop)
    log = simulate([old_pages(workspace, sort_by)], shop_judgments[0], 5000, Visitors())
    columns = ["timestamp", "query", "doc_id", *(["position"] if sort_by else [])]
    data = dataset(ingested(workspace, log.filter("clicked").select(columns)))
    guessed = data.searches.shown.filter(is_placed(pl.col("slot"))).select("query", "doc_id").unique()
    really_shown = log.select("query", "doc_id").unique().join(guessed, "query", "semi")
    assert really_shown.join(guessed, ["query", "doc_id"]).height > 0.85 * really_shown.height
    assert ("low the column price" in str(data.summary.old_engine)) == bool(sort_by)
    assert data.searches.shown["clicked"].sum() == log["clicked"].sum()
    assert data.searches.shown.filter(slot=OFF_PAGE)["clicked"].all()


@pytest.mark.slow
def test_clicks_alone_are_refused_where_a_number_ordered_the_page(plain_shop, copy_of, shop_judgments):
    workspace = copy_of(plain_shop)
    log = simulate([old_pages(workspace, "price")], shop_judgments[0], 3000, Visitors())
    trained = ingested(workspace, log.filter("clicked").select("timestamp", "query", "doc_id")).train()
    assert (trained.promoted, trained.model) == (False, None)
    assert "ranked by the column price" in trained.reason


def test_logged_positions_stand_in_a_guessed_page(make_workspace):
    clicks = [(START + timedelta(hours=n), "lamp", str(n % 2), 3 - 2 * (n % 2)) for n in range(40)]
    log = pl.DataFrame(clicks, ["timestamp", "query", "doc_id", "position"], orient="row")
    shown = dataset(ingested(make_workspace(["lamp", "tall lamp", "tall red lamp"]), log)).searches.shown
    assert set(shown.select("doc_id", "position").rows()) == {("1", 1), ("2", 2), ("0", 3)}


@pytest.mark.slow
def test_products_with_no_text_are_found_by_clicks_alone_until_their_visitors_are_forgotten(make_workspace):
    names = pl.Series(
        [f"{first}{second}" for first in "bcdfghjk" for second in ("alo", "ezuri", "ompt", "ixnay", "ub")]
    )
    number = pl.int_range(3000)
    wanted = number.hash(1) % len(names)
    log = pl.select(
        timestamp=pl.lit(START) + pl.duration(minutes=number),
        user_id=number,
        query=pl.lit(names).gather(wanted),
        doc_id=pl.when(number.hash(2) % 4 == 0).then(number.hash(3) % len(names)).otherwise(wanted),
    )
    rare = log.head(3).with_columns(user_id=pl.int_range(3) + 9000, query=pl.lit("mw3"), doc_id=pl.lit(40, pl.UInt64))
    pipeline = ingested(make_workspace(["Game"] * 41), pl.concat([log, rare]))
    trained = pipeline.train()
    assert trained.promoted, trained.reason
    assert any("is assumed" in note for note in trained.notes)

    def best(query):
        return [hit["id"] for hit in ltr.load(pipeline.folder).search(query, limit=1)["hits"]]

    assert [best(name) for name in names[:10]] == [[str(n)] for n in range(10)]
    assert (best("cezurri"), best("mw3")) == (["6"], ["40"])
    pipeline.forget("9000")
    assert pipeline.nightly().promoted
    assert best("mw3") == []


@pytest.mark.parametrize(
    ("silent", "learnt"),
    [("", "012345"), ("01", "2345"), ("2345", "01"), ("345", "012"), ("2", "012345")],
    ids=["none", "one department", "all but one", "the newest", "one product"],
)
def test_a_part_of_the_catalog_with_no_clicks_at_all_is_not_learnt_from(make_workspace, silent, learnt):
    rows = [{"title": "lamp", "room": room, "added": f"202{n}-01-01"} for n, room in enumerate("aabcbc")]
    workspace = make_workspace(rows, columns={"title": "title", "room": "keyword", "added": "date"})
    number = pl.int_range(6000)
    doc_id = ((number // 6 + number) % 6).cast(pl.String)
    log = pl.select(
        search_id=number // 6,
        timestamp=pl.lit(START) + pl.duration(hours=number // 6),
        query=pl.lit("lamp"),
        doc_id=doc_id,
        position=number % 6 + 1,
        clicked=(number.hash(0) % 5 == 0) & ~doc_id.is_in(list(silent)),
    )
    data = dataset(ingested(workspace, log))
    assert set(data.searches.shown["doc_id"]) == set(learnt)
    assert data.summary.counts["untracked_results"] == 1000 * (6 - len(learnt))


@pytest.mark.slow
def test_clicks_in_one_department_leave_the_others_findable(plain_shop, copy_of, shop, shop_judgments):
    workspace = copy_of(plain_shop)
    department = shop.catalog.filter(category=shop.catalog["category"].mode().sort()[0]).to_series().cast(pl.String)
    log = simulate([old_pages(workspace)], shop_judgments[0], 6000, Visitors())
    pipeline = ingested(workspace, log.with_columns(pl.col("clicked") & pl.col("doc_id").is_in(department.implode())))
    untrained = assemble(workspace)
    items = load_dataset(workspace, untrained).known_items
    pipeline.train()
    probed = Probed.of(items.probes, {"before": untrained, "after": assemble(workspace)})
    assert len(items.probes) > 100
    assert not {item.query for item in items.probes} & {item.query for item in items.for_training}
    assert probed.reciprocal_ranks["after"].mean() > probed.reciprocal_ranks["before"].mean() - 0.03


@pytest.mark.parametrize("clicks_only", [False, True])
def test_a_document_on_every_page_is_left_out_and_a_best_seller_is_not(make_workspace, clicks_only):
    words = [f"{first}{second}" for first in "bcdfghjklm" for second in ("alo", "ezuri", "ompt", "ixnay", "ub")]
    rows = []
    for search, (first, second) in enumerate((a, b) for a in range(50) for b in range(8)):
        page = ["50", str(first), *(["51"] if first < 5 else [])]
        for position, doc_id in enumerate(page, start=1):
            moment = START + timedelta(minutes=search)
            rows.append((search, moment, f"{words[first]} size{first}x{second}", doc_id, position, search % 3 > 0))
    log = pl.DataFrame(rows, ["search_id", "timestamp", "query", "doc_id", "position", "clicked"], orient="row")
    if clicks_only:
        log = log.filter("clicked").select("timestamp", "query", "doc_id")
    data = dataset(ingested(make_workspace([*words, "offer", "best seller"]), log))
    assert data.summary.counts["campaign_results"] == log.filter(doc_id="50").height
