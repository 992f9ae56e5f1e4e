import polars as pl
import pytest

import ltr
from ltr.errors import InputError
from ltr.features.events.ingest.ingest import ingest
from ltr.features.events.log import EventLog
from ltr.features.model.assembly import assemble
from ltr.measures.metrics import ndcg
from ltr.serving.trec_run import run_lines
from ltr.training.evaluation.evaluate import Question, evaluate
from ltr.training.evaluation.probes import draw_probes, run_probes
from ltr.training.evaluation.sheet import write_sheet


def evaluated(workspace, judgments, folder):
    judgments.write_csv(folder / "judgments.csv")
    return evaluate(workspace, assemble(workspace), Question(folder / "judgments.csv", cross_encoder_queries=3))


def test_an_evaluation_scores_what_the_service_would_answer(trained_shop, shop, tmp_path):
    judgments = shop.judgments.filter(pl.col("query").is_in(shop.judgments["query"].unique().sort()[::3].implode()))
    summary = evaluated(trained_shop, judgments, tmp_path).summary
    searcher = ltr.load(trained_shop.root)
    scores = [
        ndcg([hit["id"] for hit in searcher.search(query)["hits"]], dict(rows.select("doc_id", "grade").iter_rows()))
        for (query,), rows in judgments.group_by("query")
    ]
    assert summary.rankers["lambdamart"].ndcg.mean == pytest.approx(sum(scores) / len(scores))
    assert list(summary.rankers) == ["bm25", "vector", "rrf", "blend", "cross-encoder", "lambdamart"]
    assert (summary.rankers["cross-encoder"].queries, set(summary.by_traffic)) == (3, {"head", "tail", "unseen"})
    for split in (summary.by_kind, summary.by_traffic):
        assert sum(table["blend"].queries for table in split.values()) == len(scores)
    curve = list(summary.recall_by_depth["blend"].values())
    assert curve == sorted(curve)
    assert summary.wins[0].gain >= summary.wins[-1].gain > 0


@pytest.mark.parametrize(
    ("query", "kind"),
    [("KX-40 lamp", "identifier"), ("oak desk", "navigational"), ("oak", "keyword"), ("oak to write at", "semantic")],
)
def test_kinds_of_query(make_workspace, query, kind):
    assert assemble(make_workspace(["Oak desk", "Lamp KX-40"])).retriever.gather(query).kind == kind


def test_the_report_is_self_contained_and_shows_markup_as_text(make_workspace, tmp_path):
    workspace = make_workspace(["oak desk", "oak lamp"])
    judgments = pl.DataFrame({"query": ["<script>oak</script> desk"], "doc_id": ["1"], "grade": [1]})
    page = evaluated(workspace, judgments, tmp_path).html()
    assert "&lt;script&gt;oak" in page
    assert "<script" not in page
    assert page.count("src=") == page.count('src="data:image/png') == 2


def test_identifier_probes_find_their_document_first_before_and_after_training(indexed_shop, trained_shop):
    for workspace in (indexed_shop, trained_shop):
        cascade = assemble(workspace)
        probes = [probe for probe in draw_probes(cascade.retriever.index) if probe.kind == "identifier"]
        scores = run_probes(cascade, probes)["identifier"]
        assert (scores.probes, scores.first >= 0.99) == (200, True), scores.misses


def test_a_sheet_is_spread_over_kinds_and_comes_back_as_judgments(trained_shop, copy_of, tmp_path):
    workspace = copy_of(trained_shop)
    cascade, events = assemble(workspace), EventLog(workspace.events)
    sheet = write_sheet(cascade, events, tmp_path / "sheet.csv", queries=12)
    assert sheet.unique("query")["kind"].value_counts()["count"].to_list() == [4, 4, 4]
    with pytest.raises(InputError, match="already exists"):
        write_sheet(cascade, events, tmp_path / "sheet.csv", queries=12)

    pl.read_csv(tmp_path / "sheet.csv").with_columns(grade=1).write_csv(tmp_path / "filled.csv")
    assert ingest(workspace, [tmp_path / "filled.csv"], judgments=True, golden=True).judgments == sheet.height
    again = write_sheet(cascade, events, tmp_path / "next.csv", queries=12)
    assert again.join(sheet, ["query", "doc_id"]).is_empty()


def test_a_logged_formula_stays_text_in_the_sheet(make_workspace, tmp_path):
    workspace = make_workspace(["=sum lamp"])
    searcher = ltr.load(workspace.root)
    searcher.search("=cmd|lamp", log=True)
    write_sheet(searcher.cascade, EventLog(workspace.events), tmp_path / "sheet.csv", queries=1)
    assert pl.read_csv(tmp_path / "sheet.csv").select("query", "title").rows() == [("'=cmd|lamp", "'=sum lamp")]


def test_a_beir_query_that_is_a_document_does_not_find_itself(make_workspace, tmp_path):
    texts = {"q1": "cats make good pets", "d1": "cats make poor pets"}
    workspace = make_workspace([{"id": doc_id, "title": text} for doc_id, text in texts.items()])
    (tmp_path / "queries.jsonl").write_text('{"_id": "q1", "text": "cats make good pets"}')
    (tmp_path / "topics.tsv").write_text("q1\tcats make good pets")
    (tmp_path / "qrels.tsv").write_text("query-id\tcorpus-id\tscore\nq1\td1\t1")

    def mrr(queries):
        report = evaluate(workspace, assemble(workspace), Question(tmp_path / "qrels.tsv", tmp_path / queries))
        return report.summary.rankers["bm25"].mrr.mean

    assert (mrr("queries.jsonl"), mrr("topics.tsv")) == (1, 1 / 2)
    lines = run_lines(ltr.load(workspace.root), {"q1": texts["q1"]}, 1, "bm25", without_own=True)
    assert list(lines) == ["q1 Q0 d1 1 1 ltr-bm25\n"]
