"""TREC runs, for trec_eval and its like."""

import re
from collections.abc import Iterator, Mapping
from urllib.parse import quote

from ltr.errors import InputError
from ltr.ranking.messages import MAX_IDS
from ltr.runtime.progress import track
from ltr.serving.searcher import Searcher


def run_lines(
    searcher: Searcher, queries: Mapping[str, str], limit: int, ranker: str, *, without_own: bool = False
) -> Iterator[str]:
    """Scores count down from `limit`, since trec_eval ignores the ranks and would reorder any ties."""
    asked = limit + 1 if without_own and 0 < limit < MAX_IDS else limit
    for query_id, text in track(queries.items(), "Searching"):
        try:
            reply = searcher.search(text, limit=asked, ranker=ranker)
        except InputError as error:
            raise InputError(f"For query {query_id}, {error}") from None
        hits = [hit for hit in reply["hits"] if not (without_own and hit["id"] == query_id)]
        for rank, hit in enumerate(hits[:limit], start=1):
            score = limit + 1 - rank
            doc_id = _escape_spaces(hit["id"])
            yield f"{_escape_spaces(query_id)} Q0 {doc_id} {rank} {score} ltr-{reply['ranker']}\n"


def _escape_spaces(text: str) -> str:
    return re.sub(r"\s", lambda space: quote(space[0]), text)
