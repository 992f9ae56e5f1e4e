"""Events as User Behavior Insights documents, and back. What UBI has no name for is under its attributes."""

import hashlib
from datetime import UTC, datetime

from ltr.features.events.bots import VISITOR_IDS, real_id, visitor_of
from ltr.features.events.feedback import Feedback, Seen
from ltr.features.events.requests import is_rerank, restored_request, stored_request
from ltr.features.events.shown import Shown
from ltr.index.cluster.client import Json
from ltr.ranking.caller import Caller
from ltr.ranking.messages import Enrolment, RerankRequest, SearchRequest

SEEN = "seen"  # an `action_name` of ltr's own
# UBI allows no `event_attributes` without a position, so an event that has none keeps them under this name.
UNPLACED = "unplaced_attributes"
SEARCH_FIELDS = ["query_id", "draw", *VISITOR_IDS, "query_response_hit_ids", "query_attributes.first_position"]


def query_document(page: Shown) -> Json:
    """`draw` is the same for all of a visitor's searches, so that a sample of the log keeps whole histories."""
    request = page.request
    visitor = visitor_of(request.named_user_id, request.session_id)
    digest = hashlib.blake2b((visitor or page.search_id).encode(), digest_size=4).digest()
    return {
        **_about(page.search_id, page.at, request.user_id, request.session_id),
        **_claimed(request.caller.claimed_user_id),
        "draw": int.from_bytes(digest) / 2**32,
        "user_query": request.query,
        "query_response_hit_ids": page.ids,
        "query_attributes": {
            "ranker": page.ranker,
            "model": page.model,
            "first_position": request.offset + 1,
            "experiment": page.experiment.model_dump() if page.experiment else None,
            "scores": vars(page.engine_scores),
            "request": stored_request(request),
            "sender": request.caller.sender,
            "claimed_user_id": real_id(request.caller.claimed_user_id),
            "address": request.caller.address,
        },
    }


def event_document(event: Feedback | Seen, at: datetime) -> Json:
    if isinstance(event, Seen):
        return _about(event.search_id, at) | {"action_name": SEEN, "event_attributes": {"doc_ids": event.doc_ids}}
    details = event.model_dump(include={"dwell_seconds", "value", "event_id"}, exclude_none=True)
    if event.caller.address:
        details |= {"address": event.caller.address, "claimed_user_id": real_id(event.caller.claimed_user_id)}
    return {
        **_about(event.search_id, at, event.user_id, event.session_id),
        **_claimed(event.caller.claimed_user_id),
        "action_name": event.action,
        "event_attributes": {"object": {"object_id": event.doc_id}, **details},
    }


def completed(document: Json, search: Json | None) -> Json:
    """As it is sent, with what the `SEARCH_FIELDS` of its search tell. UBI's schemas allow no nulls."""
    document = {name: value for name, value in document.items() if value is not None}
    if search:  # a click need not name its visitor, yet a visitor's past is looked up by their ids
        ids = {name: search[name] for name in VISITOR_IDS if search.get(name) is not None}
        document = ids | document | {"draw": search["draw"]}
    if attributes := document.pop("event_attributes", None):
        doc_id = attributes.get("object", {}).get("object_id")
        if search and doc_id in search["query_response_hit_ids"]:
            ordinal = search["query_attributes"]["first_position"] + search["query_response_hit_ids"].index(doc_id)
            document["event_attributes"] = attributes | {"position": {"ordinal": ordinal}}
        else:
            document[UNPLACED] = attributes
    return document


def attributes_of(event: Json) -> Json:
    attributes: Json = event.get("event_attributes") or event[UNPLACED]
    return attributes


def page_of(document: Json) -> Shown:
    about = document["query_attributes"]
    caller = Caller(about.get("sender"), about.get("address"), document.get("user_id"), about.get("claimed_user_id"))
    return Shown(
        search_id=document["query_id"],
        at=time_of(document),
        request=_request_of(document).sent_by(caller),
        ids=document["query_response_hit_ids"],
        ranker=about["ranker"],
        model=about["model"],
        experiment=Enrolment.model_validate(about["experiment"]) if about["experiment"] else None,
    )


def event_of(document: Json) -> Feedback | Seen:
    details = {name: value for name, value in attributes_of(document).items() if name != "position"}
    if document["action_name"] == SEEN:
        return Seen(search_id=document["query_id"], doc_ids=details["doc_ids"])
    who = {name: document.get(name) for name in ("user_id", "session_id")}
    doc_id = details.pop("object")["object_id"]
    caller = Caller(None, details.pop("address", None), claimed_user_id=details.pop("claimed_user_id", None))
    event = Feedback(
        search_id=document.get("query_id"), doc_id=doc_id, action=document["action_name"], **who, **details
    )
    return event.sent_by(caller)


def claimed_client_id(user_id: str) -> str:
    """A user id that nobody vouches for is kept where erasure finds it, and no look-up of a visitor's past does."""
    return f"user {user_id}"


def time_of(document: Json) -> datetime:
    return datetime.fromisoformat(document["timestamp"])


def _request_of(document: Json) -> SearchRequest:
    """The replica has validated it. A document from 0.2.0 has no `request`, but only a rerank had scores."""
    about = document["query_attributes"]
    stored = about.get("request")
    fields = dict(restored_request(document["user_query"], stored))
    fields["user_id"] = document.get("user_id")
    fields["session_id"] = document.get("session_id")
    fields["offset"] = about["first_position"] - 1
    by_name = about["scores"]["by_name"]
    if not (is_rerank(stored) or by_name):
        return SearchRequest.model_construct(**fields)
    ids = sorted(set(document["query_response_hit_ids"]).union(*by_name.values()))
    scores = {name: [by_id.get(doc_id) for doc_id in ids] for name, by_id in by_name.items()}
    return RerankRequest.model_construct(ids=ids, scores=scores, **fields)


def _claimed(user_id: str | None) -> Json:
    return {"client_id": claimed_client_id(user_id)} if user_id and real_id(user_id) else {}


def _about(search_id: str | None, at: datetime, user_id: str | None = None, session_id: str | None = None) -> Json:
    user_id = real_id(user_id)
    session_id = real_id(session_id)
    ids = {"query_id": search_id, "user_id": user_id, "session_id": session_id, "client_id": session_id}
    return {"application": "ltr", "timestamp": at.astimezone(UTC).isoformat(), "draw": 0, **ids}
