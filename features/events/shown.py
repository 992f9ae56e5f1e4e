"""A page that was shown, and what records it: the live log, or a replica's spool."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

from ltr.features.events.feedback import Feedback, Seen
from ltr.ranking.context import EngineScores
from ltr.ranking.messages import Enrolment, SearchRequest

DEEPEST_POSITION = 200  # that is learnt from, and the most results of a browser's page that are logged


@dataclass(frozen=True)
class Shown:
    """One page of results."""

    search_id: str
    at: datetime
    request: SearchRequest
    ids: list[str]
    ranker: str | None = None  # unknown where the caller reports a page of its own
    model: str | None = None
    experiment: Enrolment | None = None

    @property
    def engine_scores(self) -> EngineScores:
        """A browser's would never be learnt from, and take far more room in the log than in its request."""
        return EngineScores() if self.request.caller.is_browser else self.request.engine_scores


class Recorder(Protocol):
    def record_search(self, page: Shown) -> None: ...

    def record_feedback(self, feedback: Feedback) -> None: ...

    def record_seen(self, seen: Seen) -> None: ...

    def record_reported(self, pages: Sequence[Shown], actions: Sequence[tuple[Feedback, datetime]]) -> None: ...
