"""The event log, cut into periods and folds, with the history as it stood at each period's start."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
import polars as pl

from ltr.catalog.past import PastValues
from ltr.errors import InputError
from ltr.features.counters import count_clicks, count_grades, known_before
from ltr.features.events.log import EventLog, with_query_keys
from ltr.features.history import History, PairRecord
from ltr.features.model.model import Model, Sources
from ltr.ranking.retriever import Retriever
from ltr.runtime.arrays import Floats
from ltr.storage.batches import digest
from ltr.training.data.drift import profile_of
from ltr.training.data.judged import JudgedQuery, judged_queries, judgments_version
from ltr.training.data.sampling import sample_searches
from ltr.training.data.traffic import Traffic, usable_traffic
from ltr.training.evaluation.runs import Band, traffic_bands
from ltr.training.labels.click_model import ClickModel, Views
from ltr.workspace import Workspace

HELD_OUT = 4  # the last period; those before it share the rest of the searches equally
MAX_QUERIES = 50_000  # more are sampled evenly; time and memory follow distinct queries


@dataclass(frozen=True)
class Dataset:
    shown: pl.DataFrame  # with `key`, `slot`, `new`, `period` and `catalog_span`; empty when nothing was clicked
    lists: pl.DataFrame  # likewise, for those with no query
    traffic: Traffic
    past: PastValues
    profile: pl.DataFrame
    judged: list[JudgedQuery]
    golden: list[JudgedQuery]
    histories: Sequence[History]  # at each period's start, then after the last event
    list_histories: Sequence[History]
    personal: bool
    bands: dict[str, Band]
    folds: int
    seed: int
    facts: dict[str, int]
    fingerprint: str
    judgments_version: str | None
    golden_version: str | None

    def fold_of(self, key: str) -> int:
        return stable_hash(key, self.seed) % self.folds


def stable_hash(key: str, seed: int) -> int:
    return int.from_bytes(hashlib.blake2b(f"{seed} {key}".encode(), digest_size=7).digest())


def load_dataset(workspace: Workspace, retriever: Retriever, live: Model | None = None) -> Dataset:
    """The held-out period is cut short where that keeps it to searches that are new to the `live` model."""
    events, settings = EventLog(workspace.events), workspace.settings.training
    window = events.window_start(settings.window_days, settings.window_searches)
    logged = events.searches(window)
    seen_until = (
        max((trees.history.until for trees in live.parts.values() if trees.history.until), default=None)
        if live
        else None
    )
    drawn = sample_searches(logged, settings.max_searches, seen_until, settings.seed)
    impressions = with_query_keys(events.impressions(window, None if drawn is logged else drawn))
    judgments, golden = events.judgments(), events.judgments(golden=True)
    if impressions.is_empty() and judgments.is_empty() and not len(events.search_times()):
        raise InputError("There is nothing to learn from. Run `ltr ingest CLICKS` or `ltr ingest --judgments FILE`.")
    learnt = live.sources if live else Sources()
    # In a sampled log, the searches that the live model's own sample passed over are not news.
    new_from = None if drawn is logged else seen_until
    traffic = usable_traffic(impressions, retriever.index, np.concatenate([learnt.searches, learnt.lists]), new_from)
    events.visitors.catch_up()
    indexed = pl.col("doc_id").is_in([doc_id for doc_id in judgments["doc_id"].unique() if doc_id in retriever.index])
    usable = judgments.filter(indexed)

    keys = sorted({*traffic.shown["key"].unique(), *usable["key"]}, key=lambda key: stable_hash(key, ~settings.seed))
    shown, usable = (rows.filter(pl.col("key").is_in(keys[:MAX_QUERIES])) for rows in (traffic.shown, usable))
    past = PastValues.read(workspace.past_values, traffic.shown["timestamp"][0] if traffic.shown.height else None)
    shown, lists = (
        past.with_catalog_spans(_with_periods(rows if rows["clicked"].any() else rows.clear(), settings.holdout))
        for rows in (shown.filter(pl.col("key") != ""), traffic.shown.filter(key=""))
    )
    judged = judged_queries(usable)
    vectors = _query_vectors(retriever, pl.concat([rows.select("key", "query") for rows in (usable, shown)]))
    by_judges = PairRecord.build(count_grades(usable), vectors) if judged else None

    version = judgments_version(judgments)
    clicks_version = digest(impressions.drop("search", "key"))
    return Dataset(
        shown=shown,
        lists=lists,
        traffic=traffic,
        past=past,
        profile=profile_of(shown.unique("search", maintain_order=True)["query"], retriever),
        judged=judged,
        golden=judged_queries(golden),
        histories=[
            History(moment, clicks_before(shown, moment, vectors) if moment else None, by_judges)
            for moment in _period_starts(shown)
        ],
        list_histories=[History(at, clicks_before(lists, at, {}) if at else None) for at in _period_starts(lists)],
        personal=settings.personalise,
        bands=traffic_bands(logged),
        folds=round(1 / settings.holdout),
        seed=settings.seed,
        facts={
            "searches": impressions["search"].n_unique(),
            "unsampled_searches": logged.height - drawn.height,
            "clicks": int(impressions["clicked"].sum()),
            "bot_searches": int(traffic.searches["bot"].sum()),
            "odd_searches": int(traffic.searches["odd"].sum()),
            "unknown_results": int(traffic.searches["unknown"].sum()),
            "logged_queries": shown["key"].n_unique(),
            "lists": lists["search"].n_unique(),
            "judged_queries": len(judged),
            "unknown_judged_documents": judgments.filter(~indexed).height,
        },
        fingerprint=f"{clicks_version}-{version or 'unjudged'}",
        judgments_version=version,
        golden_version=judgments_version(golden),
    )


def clicks_before(shown: pl.DataFrame, moment: datetime, vectors: dict[str, Floats]) -> PairRecord:
    """Even the position curve comes from earlier clicks alone, so nothing later can reach a counter."""
    known = known_before(shown, moment)
    if known.is_empty():
        return PairRecord.build(count_clicks(known, np.zeros(0)), vectors)
    curve = ClickModel.fit(Views.by_pair(known), "position").relevant
    return PairRecord.build(count_clicks(known, curve[known["slot"].to_numpy()]), vectors)


def _with_periods(shown: pl.DataFrame, holdout: float) -> pl.DataFrame:
    """By counts of searches, so that neither the log's span nor a stray timestamp matters."""
    searches = shown.unique("search", maintain_order=True)
    held_out = round(searches.height * holdout)
    if new := int(searches["new"].sum()):
        held_out = min(held_out, (new + 1) // 2)  # the other half is what the challenger has over its rival
    learnt = max(searches.height - held_out, 1)
    period = ((pl.col("search").rank("dense").cast(pl.Int64) - 1) * HELD_OUT // learnt).clip(upper_bound=HELD_OUT)
    return shown.with_columns(period=period)


def _period_starts(shown: pl.DataFrame) -> list[datetime | None]:
    if shown.is_empty():
        return [None] * (HELD_OUT + 2)
    end = shown.select(pl.max_horizontal("timestamp", "acted_at").max()).item() + timedelta(microseconds=1)
    starts = [shown.select(pl.col("timestamp").filter(pl.col("period") >= n).min()).item() for n in range(HELD_OUT + 1)]
    return [start or end for start in starts] + [end]


def _query_vectors(retriever: Retriever, queries: pl.DataFrame) -> dict[str, Floats]:
    if (encoder := retriever.encoder) is None:
        return {}
    first = queries.unique("key", keep="first", maintain_order=True)
    texts = {key: text for key, typed in first.iter_rows() if (text := retriever.parser.parse(typed).text)}
    encoder.remember_queries(list(dict.fromkeys(texts.values())))
    return {key: encoder.encode_query(text).values for key, text in texts.items()}
