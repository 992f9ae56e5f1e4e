"""Is the latest data fit to learn from? A failed check refuses the night, whatever a model might score."""

from collections.abc import Callable, Iterator
from typing import Literal

import polars as pl
from pydantic import BaseModel

from ltr.features.model.model import Model
from ltr.ranking.retriever import Retriever
from ltr.training.data.dataset import Dataset
from ltr.training.data.drift import drift, profile_of
from ltr.training.data.steering import Suspicion
from ltr.training.data.traffic import LASTING, without_crowd

Level = Literal["ok", "warning", "failed"]

RECENT_SEARCHES = 2000  # only the latest are checked, so that one bad night does not fail the next
MIN_SEARCHES = 100
# The levels at which each warns, and fails.
UNKNOWN_SHARES = (0.1, 0.5)
SIMILARITY_DISTANCES = (0.2, 0.5)
# These two only warn.
BOT_SHARE = 0.1
FEATURE_DISTANCE = 0.3
SIMILARITY = "query_best_cosine"


class Check(BaseModel, frozen=True):
    name: str
    value: float
    level: Level
    message: str


def check_data(data: Dataset, retriever: Retriever, live: Model | None, *, needs_news: bool = True) -> list[Check]:
    """`retriever` is the live one, whose features the live model's profile describes."""
    traffic = data.summary.traffic
    judgments = data.judgments
    has_new_judgments = bool(judgments.to_learn) and judgments.version != (live and live.manifest.judgments)
    # Judgments are evidence of their own, so with them a lack of clicks is no reason to stop.
    judged = bool(judgments.golden) or has_new_judgments
    lacking: Level = "warning" if judged else "failed"
    new = traffic.searches.filter("new")
    if new.is_empty() and (judged or not needs_news):
        return []
    people = new.filter(~pl.col("bot"))
    checks = [_volume(people.height, live, lacking)] if needs_news else []
    engine = data.summary.old_engine
    if needs_news and engine and engine.obstacle and people["click_only"].not_().sum() < MIN_SEARCHES <= people.height:
        message = f"the new searches list only their clicks, and {engine.obstacle}; log each click's position"
        checks.append(Check(name="click_only", value=people.height, level=lacking, message=message))
    if traffic.steering:
        checks.append(_steering(traffic.steering))
    if new.height:
        checks.append(_bots(new.tail(RECENT_SEARCHES)))
    if people.height >= MIN_SEARCHES:
        recent = without_crowd(people).tail(RECENT_SEARCHES)
        before = live.sources.profile if live and live.sources.profile.height else data.summary.profile
        with_pages = recent.filter(~pl.col("click_only"))
        if with_pages.height >= MIN_SEARCHES:
            checks.append(_click_rate(with_pages, traffic.usual_click_rate, lacking))
        checks.append(_unknown_documents(recent))
        now = profile_of(recent["query"], retriever)
        checks += _drift(drift(before, now), lambda: _has_lasted(traffic.searches, retriever, now))
    return checks


def objection_of(checks: list[Check]) -> str:
    return "; ".join(check.message for check in checks if check.level == "failed")


def _volume(searches: int, live: Model | None, lacking: Level) -> Check:
    message = f"{searches:,} searches by people are {'new to the live model' if live else 'in the log'}"
    if searches >= MIN_SEARCHES:
        return Check(name="volume", value=searches, level="ok", message=message)
    needed = f"too little evidence: {message}, and at least {MIN_SEARCHES - searches} more are needed"
    return Check(name="volume", value=searches, level=lacking, message=needed)


def _bots(recent: pl.DataFrame) -> Check:
    share = recent["bot"].sum() / recent.height
    message = f"bots made {share:.0%} of the latest searches, which were left out"
    return Check(name="bots", value=share, level="warning" if share > BOT_SHARE else "ok", message=message)


def _steering(found: Suspicion) -> Check:
    message = (
        f"suspected steering, which was bounded: {found.clicks:,} repeated clicks from {found.sources:,} of the "
        f"browsers, on results that nobody else chose, above all {', '.join(map(repr, found.documents[:5]))}"
    )
    return Check(name="steering", value=found.clicks, level="warning", message=message)


def _click_rate(recent: pl.DataFrame, usual: float, lacking: Level) -> Check:
    rate = (recent["clicks"] > 0).sum() / recent.height
    message = f"{rate:.1%} of the latest searches have a click" + (f", where {usual:.1%} is usual" if usual else "")
    if rate and recent["odd"].sum() <= recent.height / 2:
        return Check(name="click_rate", value=rate, level="ok", message=message)
    return Check(name="click_rate", value=rate, level=lacking, message=f"{message}; check the click tracking")


def _unknown_documents(recent: pl.DataFrame) -> Check:
    share = float(recent["unknown"].sum()) / float(recent["results"].sum())
    message = f"{share:.0%} of the latest results shown are not in the index"
    level = _level(share, UNKNOWN_SHARES)
    advice = "" if level == "ok" else "; check that the log uses the catalog's ids"
    return Check(name="unknown_documents", value=share, level=level, message=message + advice)


def _has_lasted(searches: pl.DataFrame, retriever: Retriever, now: pl.DataFrame) -> bool:
    """Whether the queries of some days ago were already like today's."""
    older = searches.filter(~pl.col("bot"), pl.col("timestamp") < pl.max("timestamp") - LASTING)
    if older.height < MIN_SEARCHES:
        return False
    distance = drift(profile_of(older["query"].tail(RECENT_SEARCHES), retriever), now).get(SIMILARITY, 0)
    return -distance <= SIMILARITY_DISTANCES[1]


def _drift(distances: dict[str, float], has_lasted: Callable[[], bool]) -> Iterator[Check]:
    if SIMILARITY in distances:
        fall = max(-distances.pop(SIMILARITY), 0)
        level = _level(fall, SIMILARITY_DISTANCES)
        level = "warning" if level == "failed" and has_lasted() else level
        message = "the latest queries are as near to their best match as earlier ones"
        if level != "ok":
            message = (
                f"the latest queries are further from their best match than earlier ones (distance {fall:.2f}); "
                "check their encoding and language, and the catalog's text"
            )
        yield Check(name="similarity_drift", value=fall, level=level, message=message)
    # Only a warning: features that moved are a reason to learn again.
    moved = sorted(
        (name for name in distances if abs(distances[name]) > FEATURE_DISTANCE), key=lambda n: -abs(distances[n])
    )
    yield Check(
        name="feature_drift",
        value=max(map(abs, distances.values()), default=0),
        level="warning" if moved else "ok",
        message=f"{len(moved)} features have drifted" + (f", most of all {', '.join(moved[:3])}" if moved else ""),
    )


def _level(value: float, limits: tuple[float, float]) -> Level:
    warns, fails = limits
    if value > fails:
        return "failed"
    return "warning" if value > warns else "ok"
