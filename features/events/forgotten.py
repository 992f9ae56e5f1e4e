"""Who asked to be forgotten, kept as keyed hashes so that an old export cannot bring their events back."""

import hashlib
import secrets
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, Self

import polars as pl
from pydantic import BaseModel, Field

from ltr.features.events.bots import somebody
from ltr.features.events.schema import CLOCK_SLACK, DAY, SEARCH, TIME
from ltr.storage import read_record

_USER = pl.format("user {}", somebody("user_id"))
# By day, since some exports number their sessions from 1 each day.
_SESSION = pl.format("session {} {}", somebody("session_id"), DAY)


class Forgotten(BaseModel, frozen=True):
    format: Literal[1] = 1
    key: str = Field(default_factory=lambda: secrets.token_hex(16))
    until: dict[str, datetime] = {}  # for each hash; what the person does afterwards is new data

    @classmethod
    def read(cls, path: Path) -> Self:
        return read_record(path, cls, "delete it and run `ltr forget` again for each person")

    def with_user(self, user_id: str, rows: pl.DataFrame) -> "Forgotten":
        """`rows` shows which sessions were theirs: a visitor often searches before signing in."""
        sessions = rows.filter(pl.col("user_id") == user_id).select(_SESSION).to_series().drop_nulls().unique()
        hashes = map(self._hash, [f"user {user_id}", *sessions])
        return self.model_copy(update={"until": self.until | dict.fromkeys(hashes, datetime.now(UTC) + CLOCK_SLACK)})

    def covers(self, rows: pl.DataFrame) -> pl.Series:
        """Which rows belong to a search of a forgotten person."""
        if not self.until:
            return pl.repeat(False, rows.height, eager=True)
        rows = rows.with_columns(DAY, visitor=pl.coalesce(_USER, _SESSION), session=_SESSION)
        until = {name: self.until.get(self._hash(name)) for name in rows["visitor"].drop_nulls().unique()}
        named = pl.col("timestamp") <= pl.col("visitor").replace_strict(until, default=None, return_dtype=TIME)
        # These rows may be the first to show which sessions were theirs.
        in_session = (pl.col("visitor") == pl.col("session")) & pl.col("named").any().over("session")
        rows = rows.with_columns(named=named).with_columns(theirs=pl.col("named") | in_session)
        return rows.select(pl.col("theirs").any().over(SEARCH)).to_series()

    def _hash(self, name: str) -> str:
        return hashlib.blake2b(name.encode(), key=self.key.encode(), digest_size=16).hexdigest()
