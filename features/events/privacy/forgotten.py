"""Who asked to be forgotten, kept as keyed hashes so that an old export cannot bring their events back."""

import hashlib
import secrets
from datetime import datetime, timedelta
from pathlib import Path
from typing import Literal, Self

import polars as pl
from pydantic import BaseModel, Field

from ltr.errors import DamagedError
from ltr.features.events.bots import somebody
from ltr.features.events.schema import CLOCK_SLACK, TIME, latest_plausible_time
from ltr.features.events.search_identity import SEARCH, with_starts
from ltr.storage import inventory
from ltr.storage.atomic import read_record

SESSION_PAUSE = timedelta(minutes=30)
# By day, since some exports number their sessions and searches from 1 each day.
_DAY = pl.col("timestamp").dt.date()
_USER = pl.format("user {}", somebody("user_id"))
_SESSION = pl.format("session {} {}", somebody("session_id"), _DAY)
_SEARCH = pl.format("search {} {} {}", "search_id", _DAY, "query")


class Forgotten(BaseModel, frozen=True):
    format: Literal[1] = 1
    key: str = Field(default_factory=lambda: secrets.token_hex(16))
    until: dict[str, datetime] = {}  # for each hash; what the person does afterwards is new data

    @classmethod
    def read(cls, path: Path) -> Self:
        if inventory.is_missing(path):  # or any old export would bring them back
            raise DamagedError(f"{inventory.loss_of(path)}.")
        if path.exists():
            inventory.expect(path)
        return read_record(path, cls, "delete it, and run `ltr accept-loss` and `ltr forget` for each person")

    @property
    def latest(self) -> datetime | None:
        """When someone was last forgotten."""
        return max(self.until.values()) - CLOCK_SLACK if self.until else None

    def of_user(self, user_id: str, events: pl.DataFrame) -> "Forgotten":
        """One person: their id, the sessions in which they signed in, and the searches of either."""
        sessions = events.filter(pl.col("user_id") == user_id).select(_SESSION).to_series()
        person = self._of(pl.concat([pl.Series([f"user {user_id}"]), sessions]))._over_midnight(events)
        searches = events.filter(person.covers(events)).select(_SEARCH).to_series()
        return self.model_copy(update={"until": person.until | self._of(searches).until})

    def with_sessions(self, events: pl.DataFrame) -> "Forgotten":
        """With the sessions in which these events show that a forgotten person signed in."""
        named = events.select("timestamp", user=_USER, session=_SESSION).drop_nulls().iter_rows()
        limits = ((session, at, self.until.get(self._hash(user))) for at, user, session in named)
        theirs = {self._hash(session): until for session, at, until in limits if until and at <= until}
        return self.model_copy(update={"until": theirs | self.until})._over_midnight(events)

    def covers(self, rows: pl.DataFrame) -> pl.Series:
        """Which rows belong to a search of a forgotten person."""
        if not self.until:
            return pl.repeat(False, rows.height, eager=True)
        rows = with_starts(rows).with_columns(visitor=pl.coalesce(_USER, _SESSION), session=_SESSION, name=_SEARCH)

        def listed(column: str) -> pl.Expr:
            until = {name: self.until.get(self._hash(name)) for name in rows[column].drop_nulls().unique()}
            return pl.col("timestamp") <= pl.col(column).replace_strict(until, default=None, return_dtype=TIME)

        # These rows may be the first to show which sessions were theirs.
        in_session = (pl.col("visitor") == pl.col("session")) & pl.col("named").any().over("session")
        rows = rows.with_columns(named=listed("visitor")).with_columns(
            theirs=pl.col("named") | in_session | listed("name")
        )
        return rows.select(pl.col("theirs").any().over(SEARCH)).to_series()

    def _over_midnight(self, events: pl.DataFrame) -> "Forgotten":
        """With the other day of each of their sessions that was under way as the day changed."""
        named = events.select("session_id", "timestamp", name=_SESSION).drop_nulls().sort("session_id", "timestamp")
        going_on = (pl.col("session_id").rle_id().diff() == 0) & (pl.col("timestamp").diff() <= SESSION_PAUSE)
        pairs = named.select("name", before=pl.when(going_on).then(pl.col("name").shift()))
        others: dict[str, datetime] = {}
        for pair in pairs.filter(pl.col("name") != pl.col("before")).iter_rows():
            first, second = map(self._hash, pair)
            if until := self.until.get(first) or self.until.get(second):
                others |= {first: until, second: until}
        return self.model_copy(update={"until": others | self.until})

    def _of(self, names: pl.Series) -> "Forgotten":
        hashes = map(self._hash, names.drop_nulls().unique())
        return Forgotten(key=self.key, until=dict.fromkeys(hashes, latest_plausible_time()))

    def _hash(self, name: str) -> str:
        return hashlib.blake2b(name.encode(), key=self.key.encode(), digest_size=16).hexdigest()
