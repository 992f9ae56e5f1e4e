"""What a replica sends to the cluster is valid UBI, and is collected as it was."""

import json
from datetime import UTC, datetime

import jsonschema_rs

from ltr.features.events.feedback import Feedback, Seen
from ltr.features.events.shipping.indexes import KINDS, EventIndexes
from ltr.features.events.shipping.sending import send
from ltr.features.events.shipping.spool import Spool
from ltr.features.events.shipping.ubi_documents import event_of, page_of
from ltr.features.events.shipping.visits import ClusterVisits
from ltr.features.events.shown import Shown
from ltr.ranking.messages import SearchRequest
from ltr.settings import ClusterSettings


def test_documents_pass_ubis_schemas(hosts, new_name, public_data, tmp_path):
    settings = ClusterSettings(hosts=hosts, index=new_name(), timeout_ms=60_000)
    indexes, spool = EventIndexes(settings), Spool(tmp_path / "spool.sqlite")
    indexes.prepare()
    spool.record_search(Shown("anonymous", datetime.now(UTC), SearchRequest(query="lamp"), ["a"]))
    spool.record_search(
        Shown("hers", datetime.now(UTC), SearchRequest(query="rug", user_id="ann", offset=10), ["a", "b"])
    )
    spool.record_feedback(Feedback(search_id="anonymous", doc_id="a", action="click"))
    send(spool, indexes)
    assert len(list(indexes.scan("queries", {"match_all": {}}))) == 2
    # As if through another replica, which has to look the search up.
    spool.record_feedback(Feedback(search_id="hers", doc_id="b", action="click", dwell_seconds=3))
    spool.record_feedback(Feedback(user_id="ann", doc_id="c", action="purchase", value=5))
    spool.record_seen(Seen(search_id="hers", doc_ids=["a"]))
    send(spool, indexes)

    queries, events = ([hit["_source"] for hit in indexes.scan(kind, {"match_all": {}})] for kind in KINDS)
    for documents, name in ((queries, "query.request"), (events, "event")):
        schema = json.loads((public_data / "formats" / "ubi" / f"{name}.schema.json").read_text())
        if action := schema["properties"].get("action_name"):
            action["anyOf"] = action.pop("oneOf")  # as it stands, `click` fails by matching both alternatives
        for document in documents:
            jsonschema_rs.validate(schema, document, validate_formats=True)
    placed = {each["query_id"]: each["event_attributes"]["position"] for each in events if "event_attributes" in each}
    assert placed == {"anonymous": {"ordinal": 1}, "hers": {"ordinal": 12}}

    assert {page_of(each).request.user_id for each in queries} == {None, "ann"}
    assert sorted(json.dumps(event_of(each).model_dump(exclude_none=True), sort_keys=True) for each in events) == [
        '{"action": "click", "doc_id": "a", "search_id": "anonymous"}',
        '{"action": "click", "doc_id": "b", "dwell_seconds": 3.0, "search_id": "hers", "user_id": "ann"}',
        '{"action": "purchase", "doc_id": "c", "user_id": "ann", "value": 5.0}',
        '{"doc_ids": ["a"], "search_id": "hers"}',
    ]
    past = ClusterVisits(settings).before(datetime.now(UTC), "ann", None)
    assert (past["b"].clicks, past["c"].bought) == (1, True)
