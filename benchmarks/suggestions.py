"""Suggestions against most-frequent completion, on the game shop's real queries: `python -m benchmarks.suggestions`."""

import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path

import polars as pl
import typer

import ltr
from benchmarks.quality import trained
from benchmarks.workspaces import WORK, Data, indexed, judgments
from ltr.features.choices import LEAST_VISITORS
from ltr.features.events.log import EventLog, with_query_keys
from ltr.features.model.assembly import assemble
from ltr.features.suggestions.suggester import SuggestRequest
from ltr.ranking.messages import SearchRequest
from ltr.training.counting import count_popular
from ltr.workspace import Workspace

TYPED = 3  # characters
OFFERED = 5
TIMED_QUERIES = 500


def main(data: Data, work: Path = WORK) -> None:
    base = indexed(data / "games", work / "games")
    games = trained(base, work / "games" / "clicks", data / "games", assemble(base))
    count_popular(games)
    # The test file counts the next eight days' clicks, and each stands for a visitor who typed the query.
    typed = Counter[str]()
    for key, clicks in with_query_keys(judgments(data / "games", "test")).select("key", "grade").iter_rows():
        typed[key] += int(clicks)
    searcher = ltr.load(games.root)

    def by_ltr(prefix: str) -> list[str]:
        return [each["text"] for each in searcher.suggest(prefix, limit=OFFERED)["suggestions"]]

    rivals = {
        "Most-frequent completion": most_frequent(games, LEAST_VISITORS),
        "The same, with what one or two visitors typed": most_frequent(games, 1),
        "/suggest": by_ltr,
    }
    for name, complete in rivals.items():
        offered = sum(count for key, count in typed.items() if key in complete(key[:TYPED]))
        print(f"{name}: the query is offered to {offered / typed.total():.1%} of {typed.total():,} visitors")
    for name in ("games", "movies", "hardware"):
        source = {"games": "clicks", "movies": "clicks-steady", "hardware": "judgments-train"}[name]
        base = indexed(data / name, work / name)
        workspace = trained(base, work / name / source, data / name, assemble(base))
        count_popular(workspace)
        queries = judgments(data / name, "test")["query"].unique(maintain_order=True)[:TIMED_QUERIES].to_list()
        ratios = ", ".join(f"{time_over_search(workspace, queries, size):.2f} after {size}" for size in (TYPED, 8))
        print(f"{name}: a suggestion's time over a search's is {ratios} characters")


def most_frequent(workspace: Workspace, least_visitors: int) -> Callable[[str], list[str]]:
    by_prefix = defaultdict(list)
    searches = EventLog(workspace.events).searches().filter(pl.n_unique("user_id").over("key") >= least_visitors)
    for key, _ in Counter(searches["key"]).most_common():
        for size in range(1, TYPED + 1):
            by_prefix[key[:size]].append(key)
    return lambda prefix: by_prefix[prefix][:OFFERED]


def time_over_search(workspace: Workspace, queries: list[str], size: int) -> float:
    """Medians, taken in turns from empty caches."""
    searcher = ltr.load(workspace.root)
    searcher.suggest("")
    suggesting, searching = [], []
    for query in queries:
        started = time.perf_counter()
        searcher.suggestions(SuggestRequest(query=query[:size]))
        suggesting.append(time.perf_counter() - started)
        started = time.perf_counter()
        searcher.answer(SearchRequest(query=query, log=False))
        searching.append(time.perf_counter() - started)
    return statistics.median(suggesting) / statistics.median(searching)


if __name__ == "__main__":
    typer.run(main)
