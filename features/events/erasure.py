"""The only two ways in which an event is ever deleted: `ltr forget`, and a retention that the user set."""

from collections.abc import Callable
from datetime import datetime

import polars as pl

from ltr.batches import batch_notes, read_batch, write_batch
from ltr.errors import InputError
from ltr.features.events.bots import is_somebody
from ltr.features.events.forgotten import Forgotten
from ltr.features.events.log import EventLog
from ltr.features.events.schema import DAY, SEARCH
from ltr.storage import sweep, write_record

_WHO = ["search_id", "query", "timestamp", "user_id", "session_id"]


def forget(log: EventLog, user_id: str) -> int:
    """Return how many searches were erased. If this is cut short, running it again finishes it."""
    if not is_somebody(user_id):
        raise InputError(f"{user_id!r} is what callers give for anyone who is not signed in. Name one person's id.")
    with log.store.lock():
        live = log.live.searches()
        batches = [read_batch(path, columns=_WHO) for path in log.store.paths("clicks", undone_too=True)]
        rows = pl.concat([live[_WHO], *batches])
        # Only this person: others who were forgotten may have come back since.
        known = Forgotten.read(log.forgotten)
        person = Forgotten(key=known.key).with_user(user_id, rows)
        write_record(log.forgotten, known.model_copy(update={"until": known.until | person.until}))

        theirs = rows.filter(person.covers(rows)).with_columns(DAY)
        searches = theirs.select(pl.struct(SEARCH)).to_series().unique().implode()
        sessions = theirs["session_id"].drop_nulls().unique().to_list()
        log.live.erase(live.filter(person.covers(live))["search_id"].to_list(), user_id, sessions)
        _rewrite(log, lambda batch: batch.with_columns(DAY).select(pl.struct(SEARCH).is_in(searches)).to_series())
    return theirs.n_unique(SEARCH) if theirs.height else 0


def erase_before(log: EventLog, moment: datetime) -> int:
    """Return how many searches were erased."""
    with log.store.lock():
        if count := int((log.search_times() < moment).sum()):
            log.live.erase_before(moment)
        _rewrite(log, lambda batch: batch["timestamp"] < moment)
    return count


def _rewrite(log: EventLog, doomed: Callable[[pl.DataFrame], pl.Series]) -> None:
    paths = log.store.paths("clicks", undone_too=True)
    for folder in {path.parent for path in paths}:
        sweep(folder)
    for path in paths:
        if (erased := doomed(read_batch(path, columns=_WHO))).any():
            write_batch(path, read_batch(path).filter(~erased), **batch_notes(path))
