"""Each kind of export, in the layout that its readers expect."""

import json
import re
from collections.abc import Iterable
from pathlib import Path

import polars as pl
from pydantic import BaseModel

from ltr.errors import InputError
from ltr.features.insights.report import read_insights
from ltr.features.insights.synonyms import with_proposed
from ltr.features.model.assembly import assemble
from ltr.features.popular import Popular, latest_popular
from ltr.features.suggestions.checks import SuggestionChecker
from ltr.features.suggestions.completions import Completion
from ltr.ranking.caller import Caller
from ltr.settings import SETTINGS_FILE, ExportKind, Layout, QuerySettings
from ltr.storage.atomic import staged_file
from ltr.training.counting import count_popular
from ltr.training.exporting.relevance import click_relevance
from ltr.workspace import Workspace

LEAST_BOOST = 0.5
MOST_SYNONYMS = 1000
CHECKED_AT_ONCE = 100  # suggestions
_FILES = {
    "trec": "judgments.qrels",
    "ranklib": "judgments.txt",
    "workbench": "judgments.json",
    "boosts": "boosts.jsonl",
    "synonyms": "synonyms.txt",
    "suggestions": "suggestions.jsonl",
}


class Exported(BaseModel, frozen=True):
    path: Path
    rows: int
    queries_path: Path | None = None  # TREC's judgments have only each query's number
    notes: list[str] = []


def export(workspace: Workspace, kind: ExportKind, layout: Layout, out: Path | None) -> Exported:
    path = out or workspace.root / "exported" / _FILES[layout if kind == "judgments" else kind]
    if path.resolve() in (workspace.catalog.resolve(), workspace.root / SETTINGS_FILE) or path.is_dir():
        raise InputError(f"{path} is the catalog, the settings or a folder. Name another file with --out.")
    if kind == "synonyms":
        return _synonyms(workspace, path)
    if kind == "suggestions":
        return _suggestions(workspace, path)
    judged, notes = click_relevance(workspace)
    if kind == "boosts":
        boosts = judged.filter(pl.col("clicks") > 0, pl.col("relevance") >= LEAST_BOOST)
        _write(path, [boosts.select("query", "doc_id", boost="relevance").write_ndjson()])
        return Exported(path=path, rows=boosts.height, notes=notes)
    if layout == "workbench":
        _write(path, [_workbench(judged), "\n"])
        return Exported(path=path, rows=judged.height, notes=notes)
    return _in_lines(judged, layout, path, notes)


def _workbench(judged: pl.DataFrame) -> str:
    ratings = pl.struct(docId="doc_id", rating=pl.format("{}.000", "grade"))
    by_query = judged.group_by("query", maintain_order=True).agg(ratings=ratings)
    about = {"name": "ltr", "description": "From clicks, corrected for position", "type": "IMPORT_JUDGMENT"}
    return json.dumps(about | {"judgmentRatings": by_query.to_dicts()}, ensure_ascii=False)


def _in_lines(judged: pl.DataFrame, layout: Layout, path: Path, notes: list[str]) -> Exported:
    rows = judged.filter(~pl.col("doc_id").str.contains(r"\s")).with_columns(number=pl.col("query").rle_id() + 1)
    if rows.height < judged.height:
        notes = [
            *notes,
            f"left out {judged.height - rows.height:,} judgments whose ids have a space; workbench takes them",
        ]
    queries = rows.select("number", "query").unique(maintain_order=True).rows()
    graded = rows.select("number", "query", "doc_id", "grade").iter_rows()
    if layout == "ranklib":
        heading = [f"# qid:{number}: {query}*1\n" for number, query in queries]
        lines = [f"{grade} qid:{number} # {doc_id} {query}\n" for number, query, doc_id, grade in graded]
        _write(path, [*heading, "\n", *lines])
        return Exported(path=path, rows=rows.height, notes=notes)
    queries_path = path.with_name(f"{path.stem}.queries.txt")
    _write(queries_path, (f"{number}\t{query}\n" for number, query in queries))
    _write(path, (f"{number} 0 {doc_id} {grade}\n" for number, _, doc_id, grade in graded))
    return Exported(path=path, rows=rows.height, queries_path=queries_path, notes=notes)


def _synonyms(workspace: Workspace, path: Path) -> Exported:
    proposed = read_insights(workspace, workspace.settings.training.window_days, MOST_SYNONYMS).synonyms
    own = _solr_lines(*with_proposed([], workspace.settings.queries))
    learnt = _solr_lines(*with_proposed(proposed, QuerySettings()))
    _write(path, ["# From ltr.toml\n", *own, "\n# Proposed from the click log\n", *learnt])
    notes = (
        [f"{len(learnt):,} of them are proposed from the click log; read those before you load them"] if learnt else []
    )
    return Exported(path=path, rows=len(own) + len(learnt), notes=notes)


def _solr_lines(groups: list[list[str]], one_way: dict[str, list[str]]) -> list[str]:
    """A word that an analyzer would reduce to nothing fails the whole file, so it is left out."""

    def listed(words: Iterable[str]) -> list[str]:
        return [re.sub(r"([\\,=#])", r"\\\1", " ".join(word.split())) for word in words if any(map(str.isalnum, word))]

    lines = [", ".join(words) for words in map(listed, groups) if len(words) > 1]
    lines += [
        f"{listed([word])[0]} => {', '.join(listed([word, *found]))}"
        for word, found in one_way.items()
        if listed([word])
    ]
    return [f"{line}\n" for line in lines]


def _suggestions(workspace: Workspace, path: Path) -> Exported:
    """As the completion suggester of OpenSearch and Elasticsearch takes them, whose weights are whole numbers."""
    count_popular(workspace)
    cascade = assemble(workspace)
    checker = SuggestionChecker(cascade)
    scope = cascade.scope_for(Caller("public"))
    lines = []
    for rows in Popular.read(latest_popular(workspace)).queries.iter_slices(CHECKED_AT_ONCE):
        completions = [Completion(*row) for row in rows.iter_rows()]
        for each in checker.passing(completions, scope, cascade.retriever.index.reader()):
            lines.append(
                json.dumps({"input": each.text, "weight": max(round(each.weight), 1)}, ensure_ascii=False) + "\n"
            )
    _write(path, lines)
    return Exported(path=path, rows=len(lines))


def _write(path: Path, parts: Iterable[str]) -> None:
    with staged_file(path) as staging:
        staging.write_text("".join(parts), encoding="utf-8")
