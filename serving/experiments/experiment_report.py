"""Did it pay off? Visitors, not searches, are what chance varies: one person's searches are alike."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl
from pydantic import BaseModel
from scipy import stats

from ltr.errors import InputError
from ltr.features.events.attribution import distinct_purchases
from ltr.features.events.bots import VISITOR_IDS, is_bot, somebody, visitors
from ltr.features.events.log import EventLog, with_query_keys
from ltr.features.lifecycle.experiments import Experiment, Experiments, Goal
from ltr.measures.statistics import CONFIDENCE, Estimate
from ltr.ranking.scoring import USING_TREES
from ltr.releases import read_release
from ltr.runtime.arrays import Floats
from ltr.workspace import Workspace

Winner = Literal["a", "b"]
ARMS: tuple[Winner, Winner] = ("a", "b")
MIN_VISITORS = 20  # who clicked, or bought: with fewer, the interval's bell curve is a fiction
LOPSIDED_P_VALUE = 0.001  # below this, the arms' sizes are a sample ratio mismatch


@dataclass(frozen=True)
class Ratio:
    """A sum over visitors, divided by another."""

    name: str
    part: str
    whole: str
    goal: Goal | None


RATIOS = (
    Ratio("click_rate", "clicked", "searches", "clicks"),
    Ratio("conversion_rate", "converted", "visitors", "conversions"),
    Ratio("zero_result_rate", "empty", "searches", None),
    Ratio("value_per_visitor", "value", "visitors", "value"),
)


class Interval(BaseModel, frozen=True):
    mean: float
    low: float | None  # None while there are too few visitors for one
    high: float | None


class Measure(BaseModel, frozen=True):
    a: Interval
    b: Interval
    difference: Interval  # b less a


class ExperimentReport(BaseModel, frozen=True):
    experiment: Experiment
    confidence: float = CONFIDENCE
    visitors: dict[str, int]
    searches: dict[str, int]
    measures: dict[str, Measure]
    winner: Winner | None
    verdict: str
    notes: list[str]


def report_experiment(workspace: Workspace, name: str | None = None) -> ExperimentReport:
    experiment = _latest_named(workspace, name)
    log = EventLog(workspace.events)
    clicked = log.impressions(experiment.started).filter("clicked")
    searches, results, bots = _enrolled(log, experiment, clicked)
    paired = experiment.method == "interleave"
    if paired:
        a, b = (_interleaved_arm(searches, results, arm) for arm in ARMS)
    else:
        a, b = _split_arms(log, experiment, searches, results, clicked)

    measures = {ratio.name: measure_of(ratio, a, b, paired=paired) for ratio in RATIOS}
    goal = next(ratio.name for ratio in RATIOS if ratio.goal == experiment.goal)
    winner, verdict = _verdict(experiment, goal, measures[goal])
    notes = [f"left out {bots:,} searches by bots"] if bots else []
    if searches.is_empty():
        notes.append(f"no search has taken part; it takes in only {experiment.audience}")
    elif not paired and stats.binomtest(b.height, a.height + b.height, experiment.share).pvalue < LOPSIDED_P_VALUE:
        notes.append("the arms' sizes are far from the share that was set, so some events may be missing")
    notes += _model_changes(workspace, experiment)
    return ExperimentReport(
        experiment=experiment,
        visitors={"a": a.height, "b": b.height},
        searches={"a": int(a["searches"].sum()), "b": int(b["searches"].sum())},
        measures=measures,
        winner=winner,
        verdict=verdict,
        notes=notes,
    )


def _model_changes(workspace: Workspace, experiment: Experiment) -> list[str]:
    """An arm that follows the live model has then been more than one ranker."""
    if {experiment.a, experiment.b}.isdisjoint(USING_TREES):
        return []
    later = [move for move in read_release(workspace).moves if move.at > experiment.started]
    changes = [move for move in later if move.action != "resume"]
    if not changes:
        return []
    when = f"{changes[-1].at:%Y-%m-%d %H:%M} UTC"
    return [f"the live model has changed since it began, last at {when}, so the result is not of today's model alone"]


def _latest_named(workspace: Workspace, name: str | None) -> Experiment:
    known = Experiments.read(workspace).all
    if not known:
        raise InputError("No experiment has been run. Start one with `ltr experiment start A B`.")
    named = [each for each in known if name in (None, each.name)]
    if not named:
        raise InputError(f"There is no experiment {name!r}, only {', '.join(each.name for each in known)}.")
    return named[-1]


def _enrolled(log: EventLog, experiment: Experiment, clicked: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame, int]:
    """The enrolled searches of people, the results that they acted on, and how many searches bots made."""
    searches = log.live.searches(experiment.started).filter(experiment=experiment.name)
    results = clicked.join(searches, "search_id", "semi")
    counted = searches.join(results.group_by("search_id").len("clicks"), "search_id", "left")
    bots = is_bot(counted.with_columns(results=pl.col("doc_ids").list.len()))
    return counted.filter(~bots), results, int(bots.sum())


def _split_arms(
    log: EventLog, experiment: Experiment, searches: pl.DataFrame, results: pl.DataFrame, clicked: pl.DataFrame
) -> list[pl.DataFrame]:
    """For each arm of an A/B test, a row for each visitor."""
    searches = searches.with_columns(visitor=visitors())
    # Every purchase counts, wherever it was made: otherwise an arm would gain just by drawing more clicks.
    elsewhere = clicked.filter("converted").join(searches, "search_id", "anti")
    with_search = pl.concat([_sales(searches, results), _since_joining(elsewhere, experiment, searches)])
    without_search = _since_joining(distinct_purchases(log.live.purchases(experiment.started)), experiment, searches)
    return [_per_visitor(searches.filter(arm=arm), results, with_search, without_search) for arm in ARMS]


def _interleaved_arm(searches: pl.DataFrame, results: pl.DataFrame, team: str) -> pl.DataFrame:
    """A row for each visitor, as one team sees them: only its own picks count."""
    picks = searches.filter(pl.col("teams") != "").select(
        "search_id", doc_id="doc_ids", team=pl.col("teams").str.extract_all(".")
    )
    own = results.join(picks.explode("doc_id", "team").filter(team=team), ["search_id", "doc_id"], "semi")
    # Anonymous searches for one query in one hour share their coin flips, so they count as one visitor.
    anonymous = pl.format("query {} {}", pl.col("timestamp").dt.truncate("1h"), "key")
    found = pl.when(pl.col("found_by").str.contains(team)).then("doc_ids").otherwise(pl.col("doc_ids").list.head(0))
    searches = with_query_keys(searches).with_columns(visitor=pl.coalesce(visitors(), anonymous), doc_ids=found)
    return _per_visitor(searches, own, _sales(searches, own))


def _sales(searches: pl.DataFrame, results: pl.DataFrame) -> pl.DataFrame:
    sold = results.filter("converted").join(searches.select("search_id", "visitor"), "search_id")
    return sold.select("visitor", "doc_id", "value")


def _since_joining(purchases: pl.DataFrame, experiment: Experiment, searches: pl.DataFrame) -> pl.DataFrame:
    purchases = purchases.with_row_index("purchase")
    if experiment.stopped:
        purchases = purchases.filter(pl.col("timestamp") <= experiment.stopped)
    matches = pl.concat(
        purchases.with_columns(somebody(column))
        .join(searches.group_by(column).agg(pl.first("visitor"), joined=pl.min("timestamp")), column)
        .filter(pl.col("timestamp") >= pl.col("joined"))
        .select("purchase", "visitor", "doc_id", "value")
        for column in VISITOR_IDS
    )
    return matches.unique("purchase", keep="first").drop("purchase")


def _per_visitor(searches: pl.DataFrame, results: pl.DataFrame, *sales: pl.DataFrame) -> pl.DataFrame:
    acted = results.join(searches.select("search_id", "visitor"), "search_id")
    # One purchase may have been reported both with its search and without, so the larger sum stands.
    by_product = pl.concat(each.group_by("visitor", "doc_id").sum() for each in sales).group_by("visitor", "doc_id")
    paid = by_product.max().group_by("visitor").agg(pl.sum("value"), converted=1)
    clicked = acted.group_by("visitor").agg(clicked=pl.n_unique("search_id"))
    empty = (pl.col("doc_ids").list.len() == 0) & (pl.col("first_position") == 1)
    counts = searches.group_by("visitor").agg(searches=pl.len(), empty=empty.sum(), visitors=1)
    return counts.join(clicked, "visitor", "left").join(paid, "visitor", "left").fill_null(0).sort("visitor")


def measure_of(ratio: Ratio, a: pl.DataFrame, b: pl.DataFrame, *, paired: bool) -> Measure:
    def linearised(arm: pl.DataFrame) -> tuple[float, Floats, int]:
        """The ratio, each visitor's influence on it (the delta method), and how many had any part."""
        part, whole = (arm[name].cast(pl.Float64).to_numpy() for name in (ratio.part, ratio.whole))
        mean = float(part.sum() / max(whole.sum(), 1))
        return mean, (part - mean * whole) / max(whole.sum(), 1), int(np.count_nonzero(part))

    def interval(mean: float, influence: Floats, *, enough: bool) -> Interval:
        if not enough:
            return Interval(mean=mean, low=None, high=None)
        estimate = Estimate.at_any_time(mean, float(np.linalg.norm(influence)), len(influence))
        return Interval(mean=mean, low=estimate.low, high=estimate.high)

    mean_a, influence_a, active_a = linearised(a)
    mean_b, influence_b, active_b = linearised(b)
    influence = influence_b - influence_a if paired else np.concatenate([influence_a, influence_b])
    # In a lopsided split, the small arm's zero is no evidence until it could have expected a few.
    expected = (active_a + active_b) * min(a.height, b.height) / max(a.height + b.height, 1)
    return Measure(
        a=interval(mean_a, influence_a, enough=active_a >= MIN_VISITORS),
        b=interval(mean_b, influence_b, enough=active_b >= MIN_VISITORS),
        difference=interval(mean_b - mean_a, influence, enough=expected >= MIN_VISITORS),
    )


def _verdict(experiment: Experiment, goal: str, measure: Measure) -> tuple[Winner | None, str]:
    gain = measure.difference
    what = goal.replace("_", " ")
    if gain.low is None or gain.high is None:
        return None, f"Cannot tell yet: each arm needs about {MIN_VISITORS} visitors who count towards the {what}."
    found = f"its {what} is {measure.b.mean:.4g} against {measure.a.mean:.4g}"
    if gain.low > 0:
        return "b", f"{experiment.b} (b) beats {experiment.a} (a): {found}."
    if gain.high < 0:
        return "a", f"{experiment.b} (b) loses to {experiment.a} (a): {found}."
    # The interval narrows with the square root of the number of visitors.
    times = ((gain.high - gain.mean) / gain.mean) ** 2 if gain.mean else np.inf
    if times < 100:
        outlook = f"If the gap is real, about {max(times, 1.1):.1f} times the visitors would show it."
    else:
        outlook = "So far they look the same."
    return None, f"Cannot tell yet. {outlook} In {what}, b minus a is between {gain.low:+.4g} and {gain.high:+.4g}."
