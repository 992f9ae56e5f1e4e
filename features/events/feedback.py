"""What callers report back about a reply."""

from typing import Literal

from pydantic import Field

from ltr.errors import RequestError
from ltr.ranking.messages import MAX_IDS, Message, Name, VisitorMessage, with_example

VERDICTS = ("helpful", "not_helpful")  # a reader's latest on a result stands


class Feedback(VisitorMessage):
    model_config = with_example(doc_id="42", action="add_to_cart", session_id="s1")

    search_id: Name | None = Field(None, description="A cart or a purchase may give user_id or session_id instead.")
    doc_id: Name
    action: Literal["click", "add_to_cart", "purchase", "cite", "helpful", "not_helpful"]
    dwell_seconds: float | None = Field(None, ge=0, le=1e9)
    value: float | None = Field(None, ge=0, le=1e15)
    event_id: Name | None = Field(None, description="Tells two purchases of one result from one sent twice.")

    def require_someone(self) -> None:
        may_come_alone = self.action in ("add_to_cart", "purchase") and (self.user_id or self.session_id)
        if self.search_id is None and not may_come_alone:
            raise RequestError(
                "search_id", "needed, but for a cart or purchase with a session_id or a vouched-for user_id"
            )


class Seen(Message):
    search_id: Name
    doc_ids: list[Name] = Field(
        max_length=MAX_IDS, description="All that the visitor has seen of the reply so far, in the order displayed."
    )


class UnknownSearchError(RequestError):
    def __init__(self) -> None:
        super().__init__("search_id", "no such search was logged; one sent with log: false takes no feedback")
