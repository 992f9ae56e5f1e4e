"""Simulated visitors: the click log that rankers would earn, given judgments as the truth."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import polars as pl
from numpy.typing import NDArray

START = datetime(2025, 1, 6, tzinfo=UTC)
BOT_CLICK = 0.5  # on every result shown
SEARCHES_PER_SESSION = 1.6
SEARCHES_PER_USER = 4
_PROBABILITIES = (
    "decay",
    "relevant_click",
    "irrelevant_click",
    "satisfaction",
    "give_up",
    "trust",
    "second_page",
    "bots",
)


@dataclass(frozen=True)
class Visitors:
    """How simulated visitors behave. Behaviours combine freely; the defaults are a position-based model.

    A result is clicked if it is both examined and attractive. Its relevance runs from 0 to 1.
    """

    decay: float = 0.9
    """The k-th result on a page is examined with chance decay ** (k - 1). 1 turns position bias off."""
    falloff: float = 0.0
    """That chance is also divided by k ** falloff."""
    relevant_click: float = 0.7
    """Chance of a click on an examined result of relevance 1."""
    irrelevant_click: float = 0.06
    """The same at relevance 0. The chance is linear in between."""
    satisfaction: float = 0.0
    """After a click, the visitor stops reading with chance satisfaction * relevance."""
    give_up: float = 0.0
    """Chance of leaving after each result, clicked or not."""
    trust: float = 0.0
    """Faith in high ranks: adds trust / position to `irrelevant_click`."""
    page_size: int = 10
    """Results on a page."""
    shortest_page: int | None = None
    """If set, each search has its own page size, uniform from this to `page_size`."""
    second_page: float = 0.0
    """Chance that a visitor who has not stopped opens page two. Only then is it logged."""
    bots: float = 0.0
    """Share of searches from a few user ids that click at random, anywhere on the page, and never buy."""
    bot_users: int = 3
    """How many ids those are."""
    zipf: float = 0.7
    """The n-th most popular query has traffic in proportion to n ** -zipf. 0 spreads it evenly."""
    blind: bool = False
    """Every result looks half relevant, so the log reflects position alone."""
    engagement: bool = False
    """Clicks have dwell times, carts and purchases, all rising with relevance."""

    def __post_init__(self) -> None:
        for name in _PROBABILITIES:
            if not 0 <= getattr(self, name) <= 1:
                raise ValueError(f"{name} must be between 0 and 1, not {getattr(self, name)}")
        if self.page_size < 1:
            raise ValueError(f"page_size must be at least 1, not {self.page_size}")
        if self.shortest_page is not None and not 1 <= self.shortest_page <= self.page_size:
            raise ValueError(f"shortest_page must be between 1 and page_size, not {self.shortest_page}")

    @property
    def depth(self) -> int:
        """The last position that can be shown."""
        return self.page_size * (2 if self.second_page else 1)


BEHAVIOURS: dict[str, Visitors] = {
    "position": Visitors(),
    "cascade": Visitors(decay=1.0, satisfaction=0.8, give_up=0.1),
    "trust": Visitors(trust=0.4),
    "uneven_pages": Visitors(shortest_page=3),
    "second_pages": Visitors(second_page=0.25),
    "bots": Visitors(bots=0.2),
    "head_heavy": Visitors(zipf=1.4),
    "blind": Visitors(blind=True),
    "shoppers": Visitors(engagement=True),
}


def simulate(
    rankers: Sequence[Callable[[str], Sequence[str]]],
    judgments: pl.DataFrame,
    searches: int,
    visitors: Visitors = BEHAVIOURS["position"],
    seed: int = 0,
    start: datetime = START,
    days: float = 28,
) -> pl.DataFrame:
    """Simulates a click log in the native form, in time order.

    The rankers serve consecutive equal stretches of the searches, and each is asked a query at most
    once. A search with no results leaves no row. Relevance is the grade over the highest grade in
    `judgments`, and 0 for a pair not listed. The seed also decides which queries are popular. Logs
    with different seeds or starts share no search id. A `start` without a time zone is read as UTC.
    """
    if not rankers or judgments.is_empty() or searches < 1 or days <= 0:
        raise ValueError("a simulation needs a ranker, some judgments, at least one search and days above 0")
    rng = np.random.default_rng(seed)
    plan = plan_searches(judgments, searches, visitors, rng, seed, start, days)
    plan = plan.with_columns(ranker=pl.int_range(searches) * len(rankers) // searches)
    asked = plan.select("ranker", "query").unique(maintain_order=True)
    found = pl.Series(
        [list(rankers[n](query)[: visitors.depth]) for n, query in asked.rows()], dtype=pl.List(pl.String)
    )
    pages = plan.join(asked.with_columns(doc_id=found), ["ranker", "query"], maintain_order="left")
    return visit(pages, judgments, visitors, rng)


def plan_searches(
    judgments: pl.DataFrame,
    searches: int,
    visitors: Visitors,
    rng: np.random.Generator,
    seed: int = 0,
    start: datetime = START,
    days: float = 28,
) -> pl.DataFrame:
    """Who searches for what and when: a row for each search, in time order."""
    start = start.astimezone(UTC) if start.tzinfo else start.replace(tzinfo=UTC)
    traffic = _traffic(searches, visitors, seed, start, days, rng)
    return traffic.with_columns(query=_queries(judgments, searches, visitors.zipf, rng))


def visit(pages: pl.DataFrame, judgments: pl.DataFrame, visitors: Visitors, rng: np.random.Generator) -> pl.DataFrame:
    """The log of planned searches whose results are listed in `doc_id`."""
    numbered = pages.with_row_index("search").with_columns(pl.col("doc_id").list.head(visitors.depth))
    log = (
        numbered.filter(pl.col("doc_id").list.len() > 0)
        .with_columns(position=pl.int_ranges(1, pl.col("doc_id").list.len() + 1, dtype=pl.Int32))
        .explode("doc_id", "position")
        .join(_relevance(judgments), ["query", "doc_id"], "left", maintain_order="left")
    )
    cells = log["search"].to_numpy(), log["position"].to_numpy() - 1
    relevance = np.zeros((pages.height, visitors.depth))
    relevance[cells] = 0.5 if visitors.blind else log["relevance"].fill_null(0).to_numpy()
    shown, clicked = _browse(relevance, pages["bot"].to_numpy(), visitors, rng)
    log = log.with_columns(clicked=clicked[cells], relevance=relevance[cells]).filter(shown[cells])

    columns = ["search_id", "timestamp", "query", "doc_id", "position", "clicked", "session_id", "user_id"]
    return log.select(*columns, **_engagement(log.height, visitors.engagement, rng))


def _traffic(
    searches: int, visitors: Visitors, seed: int, start: datetime, days: float, rng: np.random.Generator
) -> pl.DataFrame:
    sizes = rng.geometric(1 / SEARCHES_PER_SESSION, searches)
    session = np.repeat(np.arange(searches), sizes)[:searches]
    step = np.arange(searches) - (sizes.cumsum() - sizes)[session]
    # Pauses shrink if they must, so that every session ends inside even a very short log.
    span = days * 86_400
    pause = np.minimum(rng.uniform(20, 180, searches), span / sizes)
    opened = rng.random(searches) * (span - pause * (sizes - 1))
    seconds = opened[session] + pause[session] * step

    bot = rng.random(searches) < visitors.bots
    user = np.where(
        bot,
        rng.integers(visitors.bot_users, size=searches),
        visitors.bot_users + rng.integers(searches // SEARCHES_PER_USER + 1, size=searches),
    )
    run = f"{seed}-{int(start.timestamp()):x}"
    return (
        pl.DataFrame({"seconds": seconds, "session": session, "user": user[session], "bot": bot[session]})
        .sort("seconds", maintain_order=True)
        .select(
            "bot",
            search_id=pl.format(f"s{run}-{{}}", pl.int_range(searches)),
            timestamp=pl.lit(start) + pl.duration(microseconds=(pl.col("seconds") * 1e6).cast(pl.Int64)),
            session_id=pl.format(f"v{run}-{{}}", "session"),
            user_id=pl.format("u{}", "user"),
        )
    )


def _queries(judgments: pl.DataFrame, searches: int, zipf: float, rng: np.random.Generator) -> pl.Series:
    queries = judgments["query"].cast(pl.String).unique().sort()
    weights = (rng.permutation(len(queries)) + 1.0) ** -zipf
    return queries.gather(rng.choice(len(queries), searches, p=weights / weights.sum()))


def _relevance(judgments: pl.DataFrame) -> pl.DataFrame:
    grade = pl.col("grade").cast(pl.Float64).clip(lower_bound=0)
    pairs = judgments.group_by(pl.col("query", "doc_id").cast(pl.String)).agg(grade.max())
    return pairs.select("query", "doc_id", relevance=(grade / grade.max()).fill_nan(0))


def _browse(
    relevance: NDArray[np.float64], bot: NDArray[np.bool_], visitors: Visitors, rng: np.random.Generator
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Walks every search down its results at once. Returns which were shown, and which clicked."""
    searches, depth = relevance.shape

    def happens(chance: float | NDArray[np.float64]) -> NDArray[np.bool_]:
        return np.asarray(rng.random(searches) < chance)

    page_size = rng.integers(visitors.shortest_page or visitors.page_size, visitors.page_size + 1, size=(searches,))
    last_shown: NDArray[np.int64] = page_size
    reading = np.ones(searches, dtype=bool)
    shown, clicked = np.zeros((2, searches, depth), dtype=bool)
    for rank in range(depth):
        opens_second_page = (rank == page_size) & (reading | bot) & happens(visitors.second_page)
        last_shown = np.where(opens_second_page, 2 * page_size, last_shown)
        shown[:, rank] = rank < last_shown

        irrelevant_click = min(1.0, visitors.irrelevant_click + visitors.trust / (rank + 1))
        attraction = relevance[:, rank] * visitors.relevant_click + (1 - relevance[:, rank]) * irrelevant_click
        rank_on_page = rank % page_size
        examination = reading * visitors.decay**rank_on_page / (1 + rank_on_page) ** visitors.falloff
        clicked[:, rank] = shown[:, rank] & happens(np.where(bot, BOT_CLICK, examination * attraction))

        satisfied = clicked[:, rank] & happens(visitors.satisfaction * relevance[:, rank])
        gives_up = happens(visitors.give_up)
        reading &= ~satisfied & ~gives_up
    return shown, clicked


def _engagement(rows: int, engaged: bool, rng: np.random.Generator) -> dict[str, pl.Expr]:
    """What follows a click. The median visit lasts 6 seconds at relevance 0, and 72 at relevance 1."""
    relevance = pl.when("bot").then(0.0).otherwise("relevance")
    visited = pl.col("clicked") & engaged
    dwell = 6 * 12**relevance * pl.lit(pl.Series(rng.lognormal(0, 0.7, rows)))
    carted = visited & ~pl.col("bot") & (pl.lit(pl.Series(rng.random(rows))) < 0.01 + 0.3 * relevance**2)
    return {
        "dwell_seconds": pl.when(visited).then(dwell.round(1).cast(pl.Float32)),
        "carted": carted,
        "converted": carted & (pl.lit(pl.Series(rng.random(rows))) < 0.2 + 0.3 * relevance),
    }
