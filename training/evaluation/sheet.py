"""A sheet for a person to label: queries of every kind, with their unjudged results."""

from itertools import chain, zip_longest
from pathlib import Path

import numpy as np
import polars as pl

from ltr.errors import InputError
from ltr.features.events.log import EventLog, with_query_keys
from ltr.ranking.candidates import Candidates, QueryKind
from ltr.ranking.cascade import Cascade
from ltr.ranking.messages import Ranker
from ltr.ranking.passages.choosing import best_passage
from ltr.ranking.snippets import Highlighter
from ltr.runtime.progress import note, track
from ltr.storage.atomic import staged_file
from ltr.training.data.generated_queries import generate_queries
from ltr.training.evaluation.runs import CUTOFF, labels_of

_QUERIES_READ = 10  # for each one wanted, so that rare kinds turn up
_QUERIES_GENERATED = 2
_PASSAGE_CHARACTERS = 1500
_COLUMNS = ["query", "kind", "doc_id", "title", "text", "grade"]


def write_sheet(cascade: Cascade, events: EventLog, path: Path, queries: int) -> pl.DataFrame:
    if path.exists():
        raise InputError(f"{path} already exists, and may hold someone's labels. Name another file with --out.")
    searches = events.searches().filter(pl.col("key") != "")
    if searches.is_empty():
        note("Note: no query has been logged yet, so these are generated from the documents.")
        generated = generate_queries(cascade.retriever.index, queries * _QUERIES_GENERATED, seed=0)
        searches = with_query_keys(pl.DataFrame({"query": generated}, {"query": pl.String}))
    # Shuffling searches, not queries, draws a query as often as visitors type it.
    shuffled = searches[np.random.default_rng(0).permutation(searches.height)].unique("key", maintain_order=True)
    judged = set(pl.concat([events.judgments(), events.judgments(golden=True)]).select("key", "doc_id").iter_rows())

    by_kind: dict[QueryKind, list[list[tuple[str, ...]]]] = {}
    for key, text in track(shuffled.select("key", "query").head(queries * _QUERIES_READ).rows(), "Sampling"):
        candidates = cascade.retriever.gather(text)
        rows: list[tuple[str, ...]] = [
            (text, candidates.kind, candidates.ids[i], _label(candidates, i), _excerpt(cascade, candidates, i))
            for i in _pool(cascade, candidates)
            if (key, candidates.ids[i]) not in judged
        ]
        if rows:
            by_kind.setdefault(candidates.kind, []).append(rows)

    kinds_in_turn = chain.from_iterable(zip_longest(*by_kind.values()))
    chosen = [rows for rows in kinds_in_turn if rows][:queries]
    schema = dict.fromkeys(_COLUMNS, pl.String)
    sheet = pl.DataFrame([(*row, None) for rows in chosen for row in rows], schema, orient="row")
    with staged_file(path) as staging:
        # A spreadsheet runs a cell that starts with one of these; `ltr ingest` takes the apostrophe off again.
        sheet.select(pl.all().str.replace(r"^\s*([=+\-@])", "'$1")).write_csv(staging, include_bom=True)
    return sheet


def _pool(cascade: Cascade, candidates: Candidates) -> list[int]:
    """Several rankers' best, so that the labels will be as fair to a challenger as to what serves now."""
    live: Ranker = "lambdamart" if cascade.trained.scorer else "blend"
    depths: dict[Ranker, int] = {live: CUTOFF, "bm25": CUTOFF // 2, "vector": CUTOFF // 2}
    pooled: set[int] = set()
    for ranker, depth in depths.items():
        pooled.update(cascade.rank(candidates, ranker).order[:depth].tolist())
    return sorted(pooled, key=lambda i: candidates.ids[i])  # not by rank, which would sway the labels


def _label(candidates: Candidates, i: int) -> str:
    doc_id = candidates.ids[i]
    return labels_of([doc_id], candidates.index)[doc_id] or doc_id


def _excerpt(cascade: Cascade, candidates: Candidates, row: int) -> str:
    column = cascade.settings.api.snippet
    doc_id = candidates.ids[row]
    if column and column == candidates.signature.passages:
        return best_passage(candidates, column, doc_id).text[:_PASSAGE_CHARACTERS]
    body = candidates.index.fields(doc_id, [column]).get(column) or ""
    return Highlighter(candidates.query, cascade.retriever.index.idf).snippet(body)[0]
