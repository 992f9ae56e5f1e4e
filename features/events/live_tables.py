"""The tables of live.sqlite, and how one event is written to them. The caller brings the transaction."""

import json
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from ltr.errors import RequestError
from ltr.features.events.bots import VISITOR_IDS, real_id
from ltr.features.events.feedback import VERDICTS, Feedback, Seen
from ltr.features.events.requests import stored_request
from ltr.features.events.schema import micros
from ltr.features.events.scores import stored_scores
from ltr.features.events.shown import DEEPEST_POSITION, Shown
from ltr.ranking.caller import BROWSERS, Caller

TABLES = ("searches", "actions", "purchases")
NO_SEARCH = ""  # the search_id of an action elsewhere on the site, which tells only of the visitor
BY_VISITOR = "".join(
    f"CREATE INDEX IF NOT EXISTS {table}_by_{who} ON {table} ({who}, timestamp) WHERE {who} IS NOT NULL;"
    for table in ("searches", "actions")
    for who in VISITOR_IDS
)
SCHEMA = f"""
CREATE TABLE searches (
    search_id TEXT PRIMARY KEY, timestamp INTEGER NOT NULL, query TEXT NOT NULL, session_id TEXT, user_id TEXT,
    ranker TEXT, model TEXT, first_position INTEGER NOT NULL, doc_ids TEXT NOT NULL, seen TEXT,
    experiment TEXT, arm TEXT, teams TEXT, found_by TEXT, scores TEXT
);
CREATE INDEX searches_by_time ON searches (timestamp);
CREATE TABLE actions (
    search_id TEXT NOT NULL, doc_id TEXT NOT NULL, action TEXT NOT NULL, event_id TEXT NOT NULL,
    timestamp INTEGER NOT NULL, dwell_seconds REAL, value REAL, user_id TEXT, session_id TEXT,
    PRIMARY KEY (search_id, doc_id, action, event_id)
);
CREATE TABLE purchases (
    user_id TEXT, session_id TEXT, doc_id TEXT NOT NULL, event_id TEXT, timestamp INTEGER NOT NULL, value REAL
);
CREATE UNIQUE INDEX purchases_once ON purchases (
    timestamp, doc_id, coalesce(user_id, ''), coalesce(session_id, ''), coalesce(event_id, '')
);
{BY_VISITOR}
"""
_COUNT_CLICKS = "SELECT count(*) FROM (SELECT DISTINCT search_id, doc_id FROM actions WHERE search_id != '')"
_ON_RESULT = "SELECT count(*) FROM actions WHERE search_id = {0}.search_id AND doc_id = {0}.doc_id"
MIGRATIONS = [
    "ALTER TABLE searches ADD COLUMN request TEXT; ALTER TABLE searches ADD COLUMN sender TEXT;",
    f"""
    ALTER TABLE searches ADD COLUMN claimed_user_id TEXT;
    ALTER TABLE searches ADD COLUMN address TEXT;
    CREATE INDEX actions_by_time ON actions (timestamp);
    CREATE TABLE totals AS SELECT ({_COUNT_CLICKS}) AS clicks;
    CREATE TRIGGER click_added AFTER INSERT ON actions WHEN new.search_id != '' AND ({_ON_RESULT.format("new")}) = 1
        BEGIN UPDATE totals SET clicks = clicks + 1; END;
    CREATE TRIGGER click_erased AFTER DELETE ON actions WHEN old.search_id != '' AND ({_ON_RESULT.format("old")}) = 0
        BEGIN UPDATE totals SET clicks = clicks - 1; END;
    """,
]
_SINCE_FORMAT = {"request": 2, "sender": 2, "claimed_user_id": 3, "address": 3}
# An action that is sent again keeps the longer dwell. A verdict takes the later time, as the other may lie between.
_ON_REPEAT = f"""ON CONFLICT DO UPDATE SET value = coalesce(value, excluded.value),
    dwell_seconds = coalesce(max(dwell_seconds, excluded.dwell_seconds), dwell_seconds, excluded.dwell_seconds),
    timestamp = CASE WHEN action IN {VERDICTS} THEN max(timestamp, excluded.timestamp) ELSE timestamp END"""

# The columns are named, since only an unknown name makes SQLite notice that another connection has migrated the file.
_INSERT_PAGE = """
INSERT INTO searches (
    search_id, timestamp, query, session_id, user_id, ranker, model, first_position, doc_ids,
    experiment, arm, teams, found_by, scores, request, sender, claimed_user_id, address
) VALUES (
    :search_id, :timestamp, :query, :session_id, :user_id, :ranker, :model, :first_position, :doc_ids,
    :experiment, :arm, :teams, :found_by, :scores, :request, :sender, :claimed_user_id, :address
) ON CONFLICT DO NOTHING
"""


@dataclass(frozen=True)
class LoggedSearch:
    connection: sqlite3.Connection  # to the file that holds it
    search_id: str
    timestamp: int
    user_id: str | None
    session_id: str | None
    sender: str | None
    doc_ids: list[str]

    def showed(self, field: str, doc_ids: list[str]) -> bool:
        """False for results that may be past the end of what was logged. For any others it raises."""
        not_logged = set(doc_ids) - set(self.doc_ids)
        was_cut = self.sender in BROWSERS and len(self.doc_ids) == DEEPEST_POSITION
        if not_logged and not was_cut:
            raise RequestError(field, f"that search did not show {min(not_logged)!r}")
        return not not_logged

    def require_same_visitor(self, page: Shown) -> None:
        given = map(real_id, (page.request.user_id, page.request.session_id))
        if any(old and new and old != new for old, new in zip((self.user_id, self.session_id), given, strict=True)):
            raise RequestError("id", f"{page.search_id!r} is already the id of another visitor's ranking")


def find_search(connection: sqlite3.Connection, search_id: str | None) -> LoggedSearch | None:
    select = "SELECT search_id, timestamp, user_id, session_id, sender, doc_ids FROM searches WHERE search_id = ?"
    for found, at, user_id, session_id, sender, doc_ids in connection.execute(select, [search_id]).fetchall():
        return LoggedSearch(connection, found, at, user_id, session_id, sender, json.loads(doc_ids))
    return None


def search_columns(names: Sequence[str], stored_format: int) -> str:
    def column(name: str) -> str:
        return name if _SINCE_FORMAT.get(name, 1) <= stored_format else "NULL"

    named_user = f"coalesce(user_id, {column('claimed_user_id')})"
    return ", ".join(named_user if name == "user_id" else column(name) for name in names)


def select_totals(stored_format: int) -> str:
    clicks = "SELECT clicks FROM totals" if stored_format >= _SINCE_FORMAT["address"] else _COUNT_CLICKS
    latest = "SELECT max(timestamp) FROM {} WHERE timestamp <= ?1 AND +search_id != ''"
    parts = ["SELECT count(*) FROM searches", clicks, latest.format("searches"), latest.format("actions")]
    return f"SELECT ({'), ('.join(parts)})"


def copy_rows(connection: sqlite3.Connection, table: str, rows: Sequence[tuple[Any, ...]]) -> None:
    on_conflict = _ON_REPEAT if table == "actions" else "ON CONFLICT DO NOTHING"
    connection.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))}) {on_conflict}", rows)


def insert_page(connection: sqlite3.Connection, page: Shown) -> None:
    request = page.request
    experiment = page.experiment
    row = {
        "search_id": page.search_id,
        "timestamp": micros(page.at),
        "query": request.query,
        "session_id": real_id(request.session_id),
        "user_id": real_id(request.user_id),
        "ranker": page.ranker,
        "model": page.model,
        "first_position": request.offset + 1,
        "doc_ids": json.dumps(page.ids),
        "experiment": experiment and experiment.name,
        "arm": experiment and experiment.arm,
        "teams": experiment and experiment.teams,
        "found_by": experiment and experiment.found_by,
        "scores": _scores_of(page),
        "request": stored_request(request),
        "sender": request.caller.sender,
        "claimed_user_id": real_id(request.caller.claimed_user_id),
        "address": request.caller.address,
    }
    connection.execute(_INSERT_PAGE, row)


def update_seen(search: LoggedSearch, seen: Seen) -> None:
    search.showed("doc_ids", seen.doc_ids)
    logged = set(search.doc_ids)
    ids = [doc_id for doc_id in dict.fromkeys(seen.doc_ids) if doc_id in logged]
    search.connection.execute(
        "UPDATE searches SET seen = ? WHERE search_id = ? AND coalesce(json_array_length(seen), -1) < ?",
        (json.dumps(ids), seen.search_id, len(ids)),
    )


def insert_action(connection: sqlite3.Connection, feedback: Feedback, at: datetime) -> None:
    ids = {name: real_id(getattr(feedback, name)) for name in VISITOR_IDS}
    fields = feedback.model_dump() | ids | {"at": micros(at)}
    if feedback.search_id is None:
        if feedback.action == "purchase":
            insert = "INSERT OR IGNORE INTO purchases VALUES (:user_id, :session_id, :doc_id, :event_id, :at, :value)"
            connection.execute(insert, fields)
        # With no search to tell two visitors' actions apart, their ids do. A cart on another day is another cart.
        event = str(at.date()) if feedback.action == "add_to_cart" else feedback.event_id
        who = json.dumps([feedback.user_id, feedback.session_id, event])
        fields |= {"search_id": NO_SEARCH, "event_id": who}
    elif feedback.caller.address:
        fields["event_id"] = None  # only purchases can be told apart, and a browser reports none
    connection.execute(
        f"""INSERT INTO actions VALUES (:search_id, :doc_id, :action, coalesce(:event_id, ''), :at,
            :dwell_seconds, :value, :user_id, :session_id) {_ON_REPEAT}""",
        fields,
    )


def tie_to_search(connection: sqlite3.Connection, search: LoggedSearch) -> None:
    """Give a search's ids to its actions. None may be earlier than it, or a slow clock would let it foresee them."""
    connection.execute(
        """UPDATE actions SET timestamp = max(timestamp, ?), user_id = coalesce(user_id, ?),
            session_id = coalesce(session_id, ?) WHERE search_id = ?""",
        (search.timestamp, search.user_id, search.session_id, search.search_id),
    )


def note_browser(search: LoggedSearch, caller: Caller) -> None:
    """The first that acts on a search says where it was shown, and perhaps to whom."""
    search.connection.execute(
        """UPDATE searches SET address = coalesce(address, ?), claimed_user_id = coalesce(claimed_user_id, ?)
        WHERE search_id = ?""",
        (caller.address, real_id(caller.claimed_user_id), search.search_id),
    )


def _scores_of(page: Shown) -> str | None:
    engine_scores = page.engine_scores
    if not engine_scores.by_name:
        return None
    scores = [stored_scores(engine_scores, doc_id) for doc_id in page.ids]
    return json.dumps(scores) if any(scores) else None
