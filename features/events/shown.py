"""A page that was shown, and what records it: the live log, or a replica's spool."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

from ltr.features.events.feedback import Feedback, Seen
from ltr.features.events.requests import Sender
from ltr.ranking.messages import Enrolment, SearchRequest


@dataclass(frozen=True)
class Shown:
    """One page of results."""

    search_id: str
    at: datetime
    request: SearchRequest
    sender: Sender | None  # unknown for a page that a replica of 0.2.0 logged
    ids: list[str]
    ranker: str | None = None  # unknown where the caller reports a page of its own
    model: str | None = None
    experiment: Enrolment | None = None


class Recorder(Protocol):
    def record_search(self, page: Shown) -> None: ...

    def record_feedback(self, feedback: Feedback) -> None: ...

    def record_seen(self, seen: Seen) -> None: ...

    def record_reported(self, pages: Sequence[Shown], actions: Sequence[tuple[Feedback, datetime]]) -> None: ...
