"""The only two ways in which an event is ever deleted: `ltr forget`, and a retention that the user set."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from itertools import compress
from pathlib import Path

import polars as pl

from ltr.errors import InputError
from ltr.features.events.bots import is_somebody, somebody
from ltr.features.events.feedback import Feedback
from ltr.features.events.log import EventLog
from ltr.features.events.privacy.forgotten import Forgotten
from ltr.features.events.schema import IMPRESSIONS
from ltr.features.events.search_identity import SEARCH, with_starts
from ltr.features.events.shown import Shown
from ltr.storage import inventory
from ltr.storage.atomic import sweep, write_record
from ltr.storage.batches import batch_notes, batch_parts, read_batch, write_batch
from ltr.text.query import query_key

_WHO = ["search_id", "query", "timestamp", "user_id", "session_id"]


@dataclass(frozen=True)
class Erased:
    searches: pl.DataFrame  # with `search_id`, `query`, `timestamp` and `request`
    own_keys: set[str]  # of the queries that nobody else typed


def forget(log: EventLog, user_id: str, before_erasing: Callable[[Erased], None] = lambda erased: None) -> int:
    """Return how many searches were erased. If this is cut short, running it again finishes it."""
    if not is_somebody(user_id):
        raise InputError(f"{user_id!r} is what callers give for anyone who is not signed in. Name one person's id.")
    with log.store.lock():
        sweep(log.forgotten.parent, "scratch")  # what a killed ingest had read
        searches = log.live.searches()
        acting = log.live.actions().select("search_id", user_id="acting_user", session_id="acting_session")
        live = pl.concat([searches[_WHO], acting.join(searches, "search_id").select(_WHO)])
        stored = pl.concat(
            [live, *(part.unique() for path in _batches(log) for part in batch_parts(path, columns=_WHO))]
        )
        # An action with no search may be all that ties a session to its user.
        acts = log.live.acting_visitors().with_columns(search_id=pl.format("act {}", pl.row_index()), query=pl.lit(""))
        known = Forgotten.read(log.forgotten)
        person = known.of_user(user_id, pl.concat([stored, acts[_WHO]]))
        write_record(log.forgotten, known.model_copy(update={"until": known.until | person.until}))
        inventory.expect(log.forgotten)

        is_theirs = person.covers(stored)
        theirs = stored.filter(is_theirs)
        before_erasing(_erased(log, theirs, others=stored.filter(~is_theirs)))
        their_acts = acts[_WHO].filter(person.covers(acts[_WHO]))
        visits = pl.concat([theirs, their_acts]).select(somebody("session_id"), pl.col("timestamp").dt.date())
        live_ids = live.filter(person.covers(live))["search_id"].to_list()
        log.live.erase(live_ids, user_id, visits.drop_nulls().unique().rows())
        _rewrite(log, person.covers)
    return with_starts(theirs).select(SEARCH).unique().height


def without_forgotten(
    log: EventLog, pages: list[Shown], actions: list[tuple[Feedback, datetime]]
) -> tuple[list[Shown], list[tuple[Feedback, datetime]]]:
    """For events that bring their own times, and so may be an old stream played again."""
    forgotten = Forgotten.read(log.forgotten)
    if not forgotten.until:
        return pages, actions
    rows = [
        (page.search_id, page.request.query, page.at, page.request.named_user_id, page.request.session_id)
        for page in pages
    ]
    rows += [
        (act.search_id or f"act {n}", "", at, act.named_user_id, act.session_id) for n, (act, at) in enumerate(actions)
    ]
    theirs = forgotten.covers(pl.DataFrame(rows, {name: IMPRESSIONS[name] for name in _WHO}, orient="row"))
    return list(compress(pages, ~theirs)), list(compress(actions, ~theirs[len(pages) :]))


def erase_before(log: EventLog, moment: datetime) -> int:
    """Return how many searches were erased."""
    with log.store.lock():
        count = int((log.search_times() < moment).sum())
        log.live.erase_before(moment)
        _rewrite(log, lambda batch: batch["timestamp"] < moment)
    return count


def _erased(log: EventLog, theirs: pl.DataFrame, others: pl.DataFrame) -> Erased:
    own_keys = set(map(query_key, theirs["query"].unique())) - set(map(query_key, others["query"].unique()))
    requests = log.known(theirs["search_id"].unique()).select("search_id", "request").unique()
    return Erased(theirs.join(requests, "search_id", "left"), own_keys - {""})


def _batches(log: EventLog) -> list[Path]:
    return log.store.paths("clicks") + log.store.undone("clicks")


def _rewrite(log: EventLog, is_erased: Callable[[pl.DataFrame], pl.Series]) -> None:
    paths = _batches(log)
    for folder in {path.parent for path in paths}:
        sweep(folder)
    for path in paths:
        erased = is_erased(read_batch(path, columns=_WHO))
        if erased.any():
            kept = pl.scan_parquet(path, glob=False).filter(~pl.row_index().is_in(erased.arg_true().implode()))
            write_batch(path, kept, **batch_notes(path))
    log.visitors.catch_up()
