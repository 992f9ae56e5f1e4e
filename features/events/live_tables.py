"""The tables of live.sqlite, and how one event is written to them. The caller brings the transaction."""

import json
import sqlite3
from datetime import datetime

from ltr.errors import RequestError
from ltr.features.events.bots import VISITOR_IDS, real_id
from ltr.features.events.feedback import Feedback, Seen, UnknownSearchError
from ltr.features.events.requests import stored_request
from ltr.features.events.schema import micros
from ltr.features.events.scores import stored_scores
from ltr.features.events.shown import Shown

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
MIGRATIONS = ["ALTER TABLE searches ADD COLUMN request TEXT; ALTER TABLE searches ADD COLUMN sender TEXT;"]

# The columns are named, since only an unknown name makes SQLite notice that another connection has migrated the file.
_INSERT_PAGE = """
INSERT INTO searches (
    search_id, timestamp, query, session_id, user_id, ranker, model, first_position, doc_ids,
    experiment, arm, teams, found_by, scores, request, sender
) VALUES (
    :search_id, :timestamp, :query, :session_id, :user_id, :ranker, :model, :first_position, :doc_ids,
    :experiment, :arm, :teams, :found_by, :scores, :request, :sender
) ON CONFLICT DO NOTHING
"""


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
        "sender": page.sender,
    }
    connection.execute(_INSERT_PAGE, row)


def update_seen(connection: sqlite3.Connection, seen: Seen) -> None:
    ids = list(dict.fromkeys(seen.doc_ids))
    connection.execute(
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
        # With no search to tell two visitors' actions apart, their ids do.
        who = json.dumps([feedback.user_id, feedback.session_id, feedback.event_id])
        fields |= {"search_id": NO_SEARCH, "event_id": who}
    connection.execute(
        """INSERT INTO actions VALUES (:search_id, :doc_id, :action, coalesce(:event_id, ''), :at,
            :dwell_seconds, :value, :user_id, :session_id)
        ON CONFLICT DO UPDATE SET value = coalesce(value, :value),
            dwell_seconds = coalesce(max(dwell_seconds, :dwell_seconds), dwell_seconds, :dwell_seconds)""",
        fields,
    )


def require_shown(connection: sqlite3.Connection, search_id: str, field: str, doc_ids: list[str]) -> None:
    rows = connection.execute("SELECT doc_ids FROM searches WHERE search_id = ?", [search_id]).fetchall()
    if not rows:
        raise UnknownSearchError
    if not_shown := set(doc_ids) - set(json.loads(rows[0][0])):
        raise RequestError(field, f"that search did not show {min(not_shown)!r}")


def require_same_visitor(connection: sqlite3.Connection, page: Shown) -> None:
    stored = connection.execute("SELECT user_id, session_id FROM searches WHERE search_id = ?", [page.search_id])
    given = map(real_id, (page.request.user_id, page.request.session_id))
    if any(old and new and old != new for old, new in zip(stored.fetchone(), given, strict=True)):
        raise RequestError("id", f"{page.search_id!r} is already the id of another visitor's ranking")


def tie_to_search(connection: sqlite3.Connection, search_id: str | None) -> None:
    """Give a search's ids to its actions. None may be earlier than it, or a slow clock would let it foresee them."""
    found = connection.execute("SELECT timestamp, user_id, session_id FROM searches WHERE search_id = ?", [search_id])
    for at, user_id, session_id in found.fetchall():
        connection.execute(
            """UPDATE actions SET timestamp = max(timestamp, ?), user_id = coalesce(user_id, ?),
                session_id = coalesce(session_id, ?) WHERE search_id = ?""",
            (at, user_id, session_id, search_id),
        )


def _scores_of(page: Shown) -> str | None:
    engine_scores = page.request.engine_scores
    if not engine_scores.by_name:
        return None
    scores = [stored_scores(engine_scores, doc_id) for doc_id in page.ids]
    return json.dumps(scores) if any(scores) else None
