"""On made-up searches, whose figures can be counted by hand."""

import json
import tomllib
from datetime import timedelta

import pytest

import ltr
from ltr.demo.visitors import START
from ltr.features.events.log import EventLog


@pytest.fixture
def workspace(make_workspace):
    return make_workspace(["Grey sofa", "Red lamp", "Blue lamp", "Acme kettle", "Sneakers", "Trainers", "不锈钢水壶"])


def by(count, *searches, first=0):
    return [(f"u{first + number}", *search) for number in range(count) for search in searches]


def listed(queries):
    return [(each.query, each.searches) for each in queries]


def test_days_and_queries_are_counted(workspace, ingest_searches):
    ingest_searches(workspace, *by(6, ("lamp", "12", "1")), *by(3, ("Sofa", "0", None)), *by(1, ("yeti", "", None)))
    ingest_searches(workspace, *by(2, ("LAMP", "12", None)), *by(2, ("yeti", "", None)), *by(5, ("", "12", "1")), day=2)
    insights = ltr.Pipeline(workspace.root).insights()
    assert [(day.searches, day.click_rate, day.zero_result_rate) for day in insights.days] == [
        (10, 6 / 10, 1 / 10),
        (0, None, None),
        (4, 0, 2 / 4),
    ]
    assert insights.days[-1].date == (START + timedelta(days=2)).date()
    assert listed(insights.top) == [("lamp", 8), ("sofa", 3), ("yeti", 3)]
    assert (listed(insights.zero_results), listed(insights.no_clicks)) == ([("yeti", 3)], [("sofa", 3)])
    assert listed(ltr.Pipeline(workspace.root).insights(days=1).top) == [("lamp", 2), ("yeti", 2)]
    assert "" not in EventLog(workspace.events).impressions()["doc_id"]


def test_a_later_page_a_filter_and_a_bot_do_not_mislead(workspace, ingest_searches):
    searcher = ltr.load(workspace.root)
    first = searcher.search("lamp", limit=1, log=True)
    second = searcher.search("lamp", limit=1, offset=1, continues=first["search_id"], log=True)
    searcher.feedback(second["search_id"], second["hits"][0]["id"])
    searcher.search("sofa", filters={"id": "none"}, log=True)
    searcher.search("xqzv", log=True)
    for _ in range(60):
        searcher.search("kettle", session_id="crawler", log=True)
    insights = ltr.Pipeline(workspace.root).insights()
    assert listed(insights.top) == [("lamp", 1), ("sofa", 1), ("xqzv", 1)]
    assert (listed(insights.zero_results), insights.no_clicks, insights.bot_searches) == ([("xqzv", 1)], [], 60)


def test_a_click_only_log_has_counts_and_no_rates(workspace):
    (workspace.root / "clicks.csv").write_text(
        "timestamp,query,doc_id,count\n2024-05-01,lamp,1,40\n2024-05-01,lamp,2,2"
    )
    ltr.Pipeline(workspace.root).ingest(workspace.root / "clicks.csv")
    insights = ltr.Pipeline(workspace.root).insights()
    assert (listed(insights.top), insights.click_rate) == ([("lamp", 42)], None)


def test_a_query_rises_against_its_share_and_not_with_all_traffic(workspace, ingest_searches):
    ingest_searches(workspace, *by(30, ("lamp", "1", "1")), *by(1, ("kettle", "3", "3")))
    ingest_searches(workspace, *by(90, ("lamp", "1", "1")), *by(30, ("kettle", "3", "3")), day=20)
    assert listed(ltr.Pipeline(workspace.root).insights().rising) == [("kettle", 30)]


def test_synonyms_are_proposed_and_work_once_pasted(workspace, ingest_searches, titles):
    ingest_searches(
        workspace,
        *by(4, ("grey couch", "", None), ("grey sofa", "0", "0")),
        *by(3, ("烧水器", "", None), ("水壶", "6", "6"), first=10),
        *by(5, ("sneakers", "45", "4"), ("trainers", "54", "4"), first=20),
        *by(2, ("divan", "", None), ("sofa", "0", "0"), first=30),  # too few
        *by(4, ("ketle", "", None), ("kettle", "3", "3"), first=40),  # a slip
        *by(4, ("red lamp", "1", None), ("blue lamp", "2", "2"), first=50),  # another wish
        *by(9, ("red lamp", "1", "1"), ("acme", "3", "3"), ("kettle", "3", "3"), first=60),  # a brand and its product
    )
    pipeline = ltr.Pipeline(workspace.root)
    insights = pipeline.insights()
    assert tomllib.loads(f"[queries]\n{insights.synonym_settings}")["queries"] == {
        "synonyms": [["sneakers", "trainers"]],
        "also_finds": {"couch": ["sofa"], "烧水器": ["水壶"]},
    }
    pipeline.configure(**tomllib.loads(f"[queries]\n{insights.synonym_settings}"))
    assert (titles(workspace, "couch"), pipeline.insights().synonyms) == (["Grey sofa"], [])


def test_the_command_prints_tables_or_json_and_marks_releases(champion_shop, copy_of, run, make_workspace):
    workspace = copy_of(champion_shop)
    ltr.load(workspace.root).search("\x1b[31mxqzv", log=True)
    printed = run(workspace.root, "insights").stdout
    found = json.loads(run(workspace.root, "insights", "--json").stdout)
    assert ("\x1b" in printed, f"promote {found['releases'][0]['model']}" in printed) == (False, True)
    assert found["top"][0]["query"] in printed
    assert "Nobody has searched yet" in run(make_workspace(["lamp"]).root, "insights").stdout
