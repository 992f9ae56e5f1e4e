"""What the service showed and heard back, in SQLite so that every worker can write at once."""

import json
import sqlite3
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import polars as pl

from ltr.errors import RequestError
from ltr.features.events import live_tables as tables
from ltr.features.events.bots import VISITOR_IDS
from ltr.features.events.feedback import VERDICTS, Feedback, Seen, UnknownSearchError
from ltr.features.events.live_files import LiveFiles
from ltr.features.events.schema import (
    ACTIONS,
    LIVE_SEARCHES,
    PURCHASES,
    TIME,
    latest_plausible_time,
    micros,
)
from ltr.features.events.shown import Shown
from ltr.storage.sqlite import IN_JSON_LIST, transaction

LATE_FEEDBACK = timedelta(days=90)  # a search is looked for at least this far back
_ACTION_ROWS = pl.Schema(
    {
        **dict.fromkeys(["search_id", "doc_id", "action", "event_id", *VISITOR_IDS], pl.String()),
        "timestamp": TIME,
        "dwell_seconds": pl.Float64(),
        "value": pl.Float64(),
    }
)


@dataclass(frozen=True)
class Totals:
    searches: int
    clicks: int
    last_search: datetime | None  # neither is in the future
    last_click: datetime | None


class LiveEvents:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.files = LiveFiles(path)
        self._file = self.files.current

    def record_search(self, page: Shown) -> None:
        """Survives the process being killed; a power cut may lose the last moment's searches."""
        tables.insert_page(self._file.writer("NORMAL"), page)

    def record_feedback(self, feedback: Feedback) -> None:
        """On disk, with its search, when this returns. Sending it again counts once, with the longer dwell."""
        feedback.require_someone()
        if feedback.search_id is None or self._logged(feedback.search_id).showed("doc_id", [feedback.doc_id]):
            self.record_reported([], [(feedback, datetime.now(UTC))])

    def record_reported(self, pages: Sequence[Shown], actions: Sequence[tuple[Feedback, datetime]]) -> None:
        """All or none, and on disk when this returns. An action may come before its page, or have none."""
        with transaction(self._file.writer("FULL")) as connection:
            for page in pages:
                tables.insert_page(connection, page)
                self._logged(page.search_id, connection).require_same_visitor(page)
            for feedback, at in actions:
                tables.insert_action(connection, feedback, at)
            self._tie_to_searches(connection, pages, actions)

    def record_seen(self, seen: Seen) -> None:
        """The longest report stands, so those of a scrolling page may arrive in any order."""
        tables.update_seen(self._logged(seen.search_id), seen)

    def record_collected(
        self, pages: Sequence[Shown], actions: Sequence[tuple[Feedback, datetime]], reports: Sequence[Seen]
    ) -> None:
        """What replicas took in, where nobody can be told of a mistake. The same events again change nothing."""
        with transaction(self._file.writer("FULL")) as connection:
            for page in pages:
                tables.insert_page(connection, page)
            for feedback, at in actions:
                with suppress(RequestError):
                    with suppress(UnknownSearchError):  # its search may still be in another replica's spool
                        self._logged(feedback.search_id, connection).showed("doc_id", [feedback.doc_id])
                    tables.insert_action(connection, feedback, at)
            self._tie_to_searches(connection, pages, actions)
            for seen in reports:
                with suppress(RequestError):
                    tables.update_seen(self._logged(seen.search_id, connection), seen)

    def searches(
        self, since: datetime | None = None, ids: Iterable[str] | None = None, columns: Sequence[str] = ()
    ) -> pl.DataFrame:
        """`user_id` is the one that the request named, whether or not anyone vouched for it."""
        schema = pl.Schema({name: LIVE_SEARCHES[name] for name in columns or LIVE_SEARCHES})
        condition, parameters = self._where(since, ids)

        def select(stored_format: int) -> str:
            return f"SELECT {tables.search_columns(schema.names(), stored_format)} FROM searches WHERE {condition}"

        # One that was sent again after it was archived is in two files, and the first report stands.
        return self.files.select(schema, select, parameters, since).unique(
            "search_id", keep="last", maintain_order=True
        )

    def search_names(self, since: datetime | None = None, ids: Iterable[str] | None = None) -> pl.DataFrame:
        return self.searches(since, ids, ("search_id", "query", "timestamp", *VISITOR_IDS))

    def actions(self, since: datetime | None = None, ids: Iterable[str] | None = None) -> pl.DataFrame:
        condition, parameters = self._where(since, ids)
        select = f"SELECT {', '.join(_ACTION_ROWS)} FROM actions WHERE {condition} AND search_id != ''"
        rows = self.files.select(_ACTION_ROWS, select, parameters, since)
        is_purchase = pl.col("action") == "purchase"
        is_first_report = pl.struct("search_id", "doc_id", "action", "event_id").is_last_distinct()
        rows = rows.with_columns(value=pl.when(is_purchase & is_first_report).then("value"))
        # A reader's last word stands. `not_helpful` leaves the result as one that was shown and passed over.
        verdicts = rows.filter(pl.col("action").is_in(VERDICTS)).sort("timestamp")
        unhelpful = verdicts.unique(["search_id", "doc_id"], keep="last").filter(action="not_helpful")
        rows = rows.join(unhelpful, ["search_id", "doc_id"], "anti", maintain_order="left")
        results = rows.group_by("search_id", "doc_id").agg(
            pl.max("dwell_seconds"),
            acted_at=pl.min("timestamp"),
            carted=pl.col("action").is_in(["add_to_cart", "helpful"]).any(),
            converted=is_purchase.any(),
            value=pl.when(pl.count("value") > 0).then(pl.sum("value")),
            acting_user=pl.min("user_id"),
            acting_session=pl.min("session_id"),
        )
        return results.select(ACTIONS.names()).cast(ACTIONS).sort("search_id", "doc_id")

    def purchases(self, since: datetime | None = None) -> pl.DataFrame:
        """Those that came with no search, as they arrived: repeats are still in."""
        select = f"SELECT {', '.join(PURCHASES)} FROM purchases WHERE timestamp >= ?"
        return (
            self.files.select(PURCHASES, select, [micros(since)], since).unique(maintain_order=True).sort("timestamp")
        )

    def carts(self, since: datetime | None = None) -> pl.DataFrame:
        """Those that came with no search."""
        select = f"SELECT {', '.join(PURCHASES)} FROM actions WHERE search_id = '' AND action = 'add_to_cart'"
        return self.files.select(PURCHASES, f"{select} AND timestamp >= ?", [micros(since)], since)

    def acting_visitors(self) -> pl.DataFrame:
        """Who did anything, and when; with no search too."""
        schema = pl.Schema({name: PURCHASES[name] for name in (*VISITOR_IDS, "timestamp")})
        return self.files.select(schema, f"SELECT {', '.join(schema)} FROM actions")

    def counts(self) -> tuple[int, ...]:
        """Changes whenever an event is added."""
        schema = pl.Schema(dict.fromkeys(tables.TABLES, pl.Int64()))
        counts = ", ".join(f"(SELECT count(*) FROM {table})" for table in schema)
        return self.files.select(schema, f"SELECT {counts}").sum().row(0)

    def totals(self) -> Totals:
        """With no reading of the events."""
        schema = pl.Schema({"searches": pl.Int64(), "clicks": pl.Int64(), "last_search": TIME, "last_click": TIME})
        rows = self.files.select(schema, tables.select_totals, [micros(latest_plausible_time())])
        return Totals(*rows.select(pl.sum("searches", "clicks"), pl.max("last_search", "last_click")).row(0))

    def erase(self, search_ids: Sequence[str], user_id: str, visits: Collection[tuple[str, date]]) -> None:
        """These searches, and the actions and purchases of this user, or of nobody in these sessions on these days."""
        anonymous = f"user_id IS NULL AND session_id || ' ' || date(timestamp / 1000000, 'unixepoch') {IN_JSON_LIST}"
        session_days = json.dumps([f"{session} {day}" for session, day in visits])
        deletions = _deleting_searches(search_ids)
        for table in ("purchases", "actions"):
            deletions.append((f"DELETE FROM {table} WHERE user_id = ?", user_id))
            deletions.append((f"DELETE FROM {table} WHERE {anonymous}", session_days))
        self.files.erase(deletions)

    def erase_before(self, moment: datetime) -> None:
        until = micros(moment)
        select = "SELECT search_id FROM searches WHERE timestamp < ?"
        expired = self.files.select(pl.Schema({"search_id": pl.String()}), select, [until])["search_id"].to_list()
        deletions = [(f"DELETE FROM {table} WHERE timestamp < ?", until) for table in ("actions", "purchases")]
        self.files.erase([*_deleting_searches(expired), *deletions], is_routine=True)

    def _logged(self, search_id: str | None, writing: sqlite3.Connection | None = None) -> tables.LoggedSearch:
        if found := tables.find_search(writing or self._file.writer("FULL"), search_id):
            return found
        for file in self.files.archives(datetime.now(UTC) - LATE_FEEDBACK):
            if found := tables.find_search(file.writer("FULL"), search_id):
                return found
        raise UnknownSearchError

    def _tie_to_searches(
        self, connection: sqlite3.Connection, pages: Sequence[Shown], actions: Sequence[tuple[Feedback, datetime]]
    ) -> None:
        for search_id in {feedback.search_id for feedback, _ in actions} | {page.search_id for page in pages}:
            with suppress(UnknownSearchError):
                tables.tie_to_search(connection, self._logged(search_id, connection))
        for feedback in (feedback for feedback, _ in actions if feedback.caller.address):
            with suppress(UnknownSearchError):
                tables.note_browser(self._logged(feedback.search_id, connection), feedback.caller)

    def _where(self, since: datetime | None, ids: Iterable[str] | None) -> tuple[str, list[object]]:
        if ids is None:
            return "timestamp >= ?", [micros(since)]
        wanted = list(ids) if self.files.existing() else []  # an ingest may ask for millions
        return f"timestamp >= ? AND search_id {IN_JSON_LIST}", [micros(since), json.dumps(wanted)]


def _deleting_searches(search_ids: Sequence[str]) -> list[tuple[str, object]]:
    ids = json.dumps(search_ids)
    return [(f"DELETE FROM {table} WHERE search_id {IN_JSON_LIST}", ids) for table in ("actions", "searches")]
