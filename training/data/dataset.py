"""All that one training learns from and is judged on."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl

from ltr.catalog.past import PastValues
from ltr.errors import InputError
from ltr.features.counters import count_grades
from ltr.features.events.bots import searches_too_often
from ltr.features.events.log import EventLog, with_query_keys
from ltr.features.events.schema import latest_plausible_time
from ltr.features.feature_set import FeatureSet, load_features
from ltr.features.history import MAX_NEIGHBOUR_QUERIES, History, PairRecord
from ltr.features.model.assembly import with_history
from ltr.features.model.model import Model, Sources
from ltr.features.model.tuned import LEARNT_BY_BOTH_SIDES, Tuned, half_of
from ltr.neural.pinning import TUNED_ENCODER
from ltr.ranking.cascade import Cascade
from ltr.ranking.retriever import Retriever
from ltr.runtime.arrays import Floats
from ltr.storage.batches import digest
from ltr.training.data.campaigns import without_campaigns
from ltr.training.data.click_log import ClickLog, history_at, period_starts, with_periods, with_stretches
from ltr.training.data.drift import profile_of
from ltr.training.data.guessed_pages import PageGuesser, with_counts_spread
from ltr.training.data.judged import Judgments, judged_queries, judgments_version
from ltr.training.data.known_items import KnownItems, draw_known_items
from ltr.training.data.old_engine import OldEngine
from ltr.training.data.replay import with_replayable_requests
from ltr.training.data.sampling import sample_searches
from ltr.training.data.splits import Splits
from ltr.training.data.steering import ORIGINS, with_sources
from ltr.training.data.traffic import Traffic, usable_traffic, without_the_future
from ltr.training.data.untracked import without_untracked
from ltr.training.data.whole_log import WholeLog
from ltr.training.evaluation.runs import Band, traffic_bands
from ltr.workspace import Workspace

MAX_QUERIES = 50_000  # each set of filters counting apart; time and memory follow these


@dataclass(frozen=True)
class DataSummary:
    """What the checks and the run's report say of the data."""

    traffic: Traffic
    counts: dict[str, int]
    fingerprint: str
    profile: pl.DataFrame  # of the queries' features, to measure drift against
    bands: dict[str, Band]
    old_engine: OldEngine | None  # as guessed for click-only searches
    search_times: pl.Series  # of all the window, sampled or not
    is_sampled: bool  # its counters then hold searches that `traffic` lacks


@dataclass(frozen=True)
class Dataset:
    searches: ClickLog
    lists: ClickLog
    judgments: Judgments
    known_items: KnownItems
    cascade: Cascade  # with no model, on the index that is learnt
    past: PastValues
    features: FeatureSet
    splits: Splits
    summary: DataSummary
    tuned: Tuned  # the neural models that any model fitted on it has
    # For workers, which build the cascade again.
    query_vectors: Mapping[str, Floats]  # by the text that the encoder reads
    index_folder: Path
    root: Path  # of the workspace

    def cascade_with(self, history: History) -> Cascade:
        """What a model's rows are recalled by. No query meets an encoder that was tuned on it."""
        return with_history(self.cascade, history, self.tuned.blind)


def load_dataset(
    workspace: Workspace, cascade: Cascade, live: Model | None = None, least_if_cut: int = 1, *, to_tune: bool = False
) -> Dataset:
    """`live` and `least_if_cut` decide where the held-out period starts, as in `with_periods`.

    Only data `to_tune` a neural model on has the queries that the index's encoder has learnt.
    """
    settings = workspace.settings.training
    features = load_features(workspace.root, settings.feature_modules)
    splits = Splits(settings.seed, gate_folds=round(1 / settings.holdout))
    index = cascade.retriever.index
    events = EventLog(workspace.events)
    window = events.window_start(settings.window_days, settings.window_searches)
    logged = events.searches(window)
    is_sampled = logged.height > settings.max_searches
    # A sample hides a bot, whose searches would also take the place of people's.
    people = logged.filter(~searches_too_often(logged)) if is_sampled else logged
    drawn = sample_searches(people, settings.max_searches, _seen_until(live), settings.seed)
    impressions = with_query_keys(events.impressions(window, drawn if is_sampled else None))
    impressions, future_searches = without_the_future(impressions)
    impressions, thinned_clicks = with_counts_spread(impressions, settings.max_searches, settings.seed)
    grades = events.judgments()

    learnt = live.sources if live else Sources()
    # In a sampled log, the searches that the live model's own sample passed over are not news.
    new_from = _seen_until(live) if is_sampled or (live and live.manifest.is_sampled) else None
    origins = events.live.searches(window, drawn["search_id"] if is_sampled else None, ORIGINS)
    sourced = with_sources(impressions, origins)
    traffic = usable_traffic(sourced, index, np.concatenate([learnt.searches, learnt.lists]), new_from)
    events.visitors.catch_up()
    tracked = without_untracked(traffic.shown, index)
    shown = with_replayable_requests(without_campaigns(tracked), cascade)
    indexed_grades = grades.filter(
        pl.col("doc_id").is_in([each for each in grades["doc_id"].unique() if each in index])
    )

    searches = shown.filter(pl.col("key") != "")
    queries = {*searches["scoped_key"].unique(), *indexed_grades["key"]}
    kept_queries = splits.sample(queries, MAX_QUERIES)
    searches = searches.filter(pl.col("scoped_key").is_in(kept_queries))
    usable_grades = indexed_grades.filter(pl.col("key").is_in(kept_queries))
    golden = events.judgments(golden=True)
    judgments = Judgments(
        judged_queries(usable_grades), judged_queries(golden), judgments_version(grades), judgments_version(golden)
    )

    past = PastValues.read(workspace.past_values, shown["timestamp"][0] if shown.height else None)
    whole_log = None
    embedded = [usable_grades, searches]
    if is_sampled or len(kept_queries) < len(queries):
        made = people.filter(pl.col("timestamp") <= latest_plausible_time())
        whole_log = WholeLog(workspace, cascade, made, traffic)
        embedded.append(whole_log.frequent_queries(MAX_NEIGHBOUR_QUERIES))
    texts = _query_texts(cascade.retriever, *embedded) if cascade.retriever.encoder else {}
    vectors_by_text = _query_vectors(cascade.retriever, list(dict.fromkeys(texts.values())))
    vectors = {key: vectors_by_text[text] for key, text in texts.items()}

    click_only = searches.filter("click_only")
    old_engine = OldEngine.fit(click_only, cascade, past) if click_only.height else None
    guesser = PageGuesser(old_engine, cascade, past) if old_engine else None
    if old_engine and old_engine.obstacle:
        searches = searches.filter(~pl.col("click_only"))

    def click_log(rows: pl.DataFrame, vectors: Mapping[str, Floats]) -> ClickLog:
        rows = with_periods(rows if rows["clicked"].any() else rows.clear(), settings.holdout, least_if_cut)
        histories = []
        for period, moment in enumerate(period_starts(rows)):
            is_needed = guesser or not whole_log  # the whole log's counters take the place of these
            histories.append(history_at(rows, moment, vectors, index) if is_needed else History())
            to_guess = pl.col("click_only") & (pl.col("period") == period)
            if guesser and (clicks := rows.filter(to_guess)).height:
                pages = guesser.pages(clicks, histories[-1])
                rows = pl.concat([rows.filter(~to_guess), pages]).sort("search", maintain_order=True)
        return ClickLog(with_stretches(rows, past), histories)

    search_log = click_log(searches, vectors)
    list_log = click_log(shown.filter(key="", click_only=False), {})
    counted: dict[str, int] = {}
    if whole_log:
        search_log, list_log, counted = whole_log.counted_into(search_log, list_log, vectors)
    if judgments.to_learn:
        by_judges = PairRecord.build(count_grades(usable_grades), vectors, spelt=set(usable_grades["key"]))
        search_log = replace(
            search_log, histories=[replace(each, judgments=by_judges) for each in search_log.histories]
        )
    withheld = set() if to_tune else _tuned_on(cascade.retriever, usable_grades, searches)
    if withheld:
        search_log = replace(search_log, shown=search_log.shown.filter(~pl.col("key").is_in(withheld)))
        judgments = judgments.without(withheld)
    counts = {
        "tuned_queries": len(withheld),
        "searches": impressions["search"].n_unique(),
        "unsampled_searches": people.height - drawn.height + thinned_clicks,
        "unsampled_queries": len(queries) - len(kept_queries),
        **counted,
        "future_searches": future_searches,
        "clicks": int(impressions["clicked"].sum()),
        **traffic.left_out,
        "bot_searches": traffic.left_out["bot_searches"] + logged.height - people.height,
        "untracked_results": traffic.shown.height - tracked.height,
        "campaign_results": tracked.height - shown.height,
        "click_only_searches": click_only["search"].n_unique(),
        "click_only_lists": shown.filter("click_only", key="")["search"].n_unique(),
        "searches_with_lost_filters": shown.filter("lost_filter")["search"].n_unique(),
        "logged_queries": search_log.shown["key"].n_unique(),
        "lists": list_log.shown["search"].n_unique(),
        "judged_queries": len(judgments.to_learn),
        "unknown_judged_documents": grades.height - indexed_grades.height,
    }
    summary = DataSummary(
        traffic=traffic,
        counts=counts,
        fingerprint=f"{digest(impressions.drop('search', 'key'))}-{judgments.version or 'unjudged'}",
        profile=profile_of(search_log.shown.unique("search", maintain_order=True)["query"], cascade.retriever),
        bands=traffic_bands(logged),
        old_engine=old_engine,
        search_times=logged["timestamp"],
        is_sampled=is_sampled,
    )
    clicks_by_document = dict(searches.group_by("doc_id").agg(pl.sum("clicked")).iter_rows())
    asked = {*searches["key"].unique(), *grades["key"], *golden["key"]}
    known_items = draw_known_items(index, clicks_by_document, asked, splits)
    return Dataset(
        searches=search_log,
        lists=list_log,
        judgments=judgments,
        known_items=known_items,
        cascade=cascade,
        past=past,
        features=features,
        splits=splits,
        summary=summary,
        tuned=_tuned_models(cascade, live),
        query_vectors=vectors_by_text,
        index_folder=workspace.indexes / index.version,
        root=workspace.root,
    )


def _tuned_models(cascade: Cascade, live: Model | None) -> Tuned:
    """The live model's, where they still serve. A tuned encoder comes with its index even if that model is lost."""
    encoder = cascade.retriever.encoder
    tuned = Tuned()
    if live:
        same_vectors = live.manifest.signature.encoder == cascade.retriever.index.signature.encoder
        tuned = live.tuned.still_serving(cascade.settings.models, same_vectors=same_vectors)
    if encoder and encoder.identity.tuned_from:
        tuned = tuned.with_folders({TUNED_ENCODER: encoder.prepared.folder})
    return tuned


def require_events(workspace: Workspace) -> None:
    events = EventLog(workspace.events)
    if not (len(events.search_times()) or events.judgments().height):
        raise InputError("There is nothing to learn from. Run `ltr ingest CLICKS` or `ltr ingest --judgments FILE`.")


def _tuned_on(retriever: Retriever, *rows: pl.DataFrame) -> set[str]:
    """The keys that the index's own encoder may have learnt. Their cosines would flatter it to the trees and gate."""
    if not (retriever.encoder and retriever.encoder.identity.tuned_from):
        return set()
    return {key for key, text in _query_texts(retriever, *rows).items() if half_of(text) == LEARNT_BY_BOTH_SIDES}


def _query_texts(retriever: Retriever, *rows: pl.DataFrame) -> dict[str, str]:
    queries = pl.concat(each.select("key", "query") for each in rows).unique("key", keep="first", maintain_order=True)
    return {key: text for key, typed in queries.iter_rows() if (text := retriever.parser.parse(typed).text)}


def _seen_until(live: Model | None) -> datetime | None:
    parts = live.parts.values() if live else ()
    return max((trees.history.until for trees in parts if trees.history.until), default=None)


def _query_vectors(retriever: Retriever, texts: list[str]) -> dict[str, Floats]:
    if (encoder := retriever.encoder) is None:
        return {}
    encoder.remember_queries(texts)
    return {text: encoder.encode_query(text).values for text in texts}
