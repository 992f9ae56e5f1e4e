"""TREC runs, for trec_eval and its like."""

import re
from collections.abc import Iterator, Mapping
from urllib.parse import quote

from ltr.errors import InputError
from ltr.runtime.progress import track
from ltr.serving.searcher import Searcher


def run_lines(searcher: Searcher, queries: Mapping[str, str], limit: int, ranker: str) -> Iterator[str]:
    """Scores count down from `limit`, since trec_eval ignores the ranks and would reorder any ties."""
    for query_id, text in track(queries.items(), "Searching"):
        try:
            reply = searcher.search(text, limit=limit, ranker=ranker)
        except InputError as error:
            raise InputError(f"For query {query_id}, {error}") from None
        for rank, hit in enumerate(reply["hits"], start=1):
            score = limit + 1 - rank
            doc_id = _escape_spaces(hit["id"])
            yield f"{_escape_spaces(query_id)} Q0 {doc_id} {rank} {score} ltr-{reply['ranker']}\n"


def _escape_spaces(text: str) -> str:
    return re.sub(r"\s", lambda space: quote(space[0]), text)
