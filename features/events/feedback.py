"""What callers report back about a reply."""

from typing import Literal

from pydantic import Field

from ltr.errors import RequestError
from ltr.ranking.messages import MAX_IDS, Message, Name, VisitorMessage


class Feedback(VisitorMessage):
    search_id: Name | None = Field(None, description="A purchase may give user_id or session_id instead.")
    doc_id: Name
    action: Literal["click", "add_to_cart", "purchase"]
    dwell_seconds: float | None = Field(None, ge=0, le=1e9)
    value: float | None = Field(None, ge=0, le=1e15)
    event_id: Name | None = Field(None, description="Tells two purchases of one result from one sent twice.")

    def require_someone(self) -> None:
        if self.search_id is None and (self.action != "purchase" or not (self.user_id or self.session_id)):
            raise RequestError("search_id", "needed, except for a purchase that has a user_id or session_id")


class Seen(Message):
    search_id: Name
    doc_ids: list[Name] = Field(
        max_length=MAX_IDS, description="All that the visitor has seen of the reply so far, in the order displayed."
    )


class UnknownSearchError(RequestError):
    def __init__(self) -> None:
        super().__init__("search_id", "no such search was logged; one sent with log: false takes no feedback")
