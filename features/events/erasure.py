"""The only two ways in which an event is ever deleted: `ltr forget`, and a retention that the user set."""

from collections.abc import Callable
from datetime import datetime
from pathlib import Path

import polars as pl

from ltr.batches import batch_notes, read_batch, write_batch
from ltr.errors import InputError
from ltr.features.events.bots import is_somebody
from ltr.features.events.forgotten import Forgotten
from ltr.features.events.identity import SEARCH, with_starts
from ltr.features.events.log import EventLog
from ltr.storage import sweep, write_record

_WHO = ["search_id", "query", "timestamp", "user_id", "session_id"]


def forget(log: EventLog, user_id: str) -> int:
    """Return how many searches were erased. If this is cut short, running it again finishes it."""
    if not is_somebody(user_id):
        raise InputError(f"{user_id!r} is what callers give for anyone who is not signed in. Name one person's id.")
    with log.store.lock():
        searches = log.live.searches()
        acting = log.live.actions().select("search_id", user_id="acting_user", session_id="acting_session")
        live = pl.concat([searches[_WHO], acting.join(searches, "search_id").select(_WHO)])
        stored = pl.concat([live, *(read_batch(path, columns=_WHO) for path in _batches(log))])
        # An action with no search may be all that ties a session to its user.
        acts = log.live.acting_visitors().with_columns(search_id=pl.format("act {}", pl.row_index()), query=pl.lit(""))
        known = Forgotten.read(log.forgotten)
        person = known.of_user(user_id, pl.concat([stored, acts[_WHO]]))
        write_record(log.forgotten, known.model_copy(update={"until": known.until | person.until}))

        theirs = stored.filter(person.covers(stored))
        sessions = pl.concat([theirs["session_id"], acts.filter(user_id=user_id)["session_id"]]).drop_nulls()
        log.live.erase(live.filter(person.covers(live))["search_id"].to_list(), user_id, sessions.unique().to_list())
        _rewrite(log, person.covers)
    return with_starts(theirs).select(SEARCH).unique().height


def erase_before(log: EventLog, moment: datetime) -> int:
    """Return how many searches were erased."""
    with log.store.lock():
        count = int((log.search_times() < moment).sum())
        log.live.erase_before(moment)
        _rewrite(log, lambda batch: batch["timestamp"] < moment)
    return count


def _batches(log: EventLog) -> list[Path]:
    return log.store.paths("clicks") + log.store.undone("clicks")


def _rewrite(log: EventLog, doomed: Callable[[pl.DataFrame], pl.Series]) -> None:
    paths = _batches(log)
    for folder in {path.parent for path in paths}:
        sweep(folder)
    for path in paths:
        if (erased := doomed(read_batch(path, columns=_WHO))).any():
            write_batch(path, read_batch(path).filter(~erased), **batch_notes(path))
    log.visitors.catch_up()
