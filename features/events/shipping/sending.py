"""From a replica's spool to the cluster. An event leaves the spool only once the cluster has it."""

import logging

from ltr.errors import ClusterError
from ltr.features.events.shipping.indexes import EventIndexes
from ltr.features.events.shipping.spool import Spool, Waiting
from ltr.features.events.shipping.ubi_documents import SEARCH_FIELDS, completed
from ltr.index.cluster.client import Json

BATCH = 2000
WAIT_FOR_SEARCH_SECONDS = 10  # for another replica to send the search that an event belongs to


def send(spool: Spool, indexes: EventIndexes, *, hurried: bool = False) -> None:
    last = 0
    while batch := spool.after(last, BATCH):
        # A cluster that has lost its template would make an index with no arrival times, which is never collected.
        if not last and not indexes.is_prepared():
            raise ClusterError("The cluster is not set up for events. Run `ltr publish` where ltr trains.")
        searches = _searches_of(batch, indexes)
        last = batch[-1].number
        settled = {None, *searches}
        ready = [
            each
            for each in batch
            if hurried or each.seconds > WAIT_FOR_SEARCH_SECONDS or each.document["query_id"] in settled
        ]
        actions = [
            {
                "_op_type": "create",  # as on one machine, the first report under an id stands
                "_index": indexes.index_for(each.kind, each.document),
                "_id": each.id,
                "_source": completed(each.document, searches.get(each.document["query_id"])),
            }
            for each in ready
        ]
        refused = indexes.cluster.write(actions, attempts=1)
        spool.remove([each.number for each in ready if each.id not in refused])
        if refused:
            reason = next(iter(refused.values()))
            logging.getLogger("ltr").warning("The cluster refused %d events, which are kept: %s", len(refused), reason)


def _searches_of(batch: list[Waiting], indexes: EventIndexes) -> dict[str, Json]:
    found = {each.document["query_id"]: each.document for each in batch if each.kind == "queries"}
    if others := list({each.document["query_id"] for each in batch} - {None, *found}):
        body = {
            "size": len(others),
            "query": {"terms": {"query_id": others}},
            "_source": SEARCH_FIELDS,
        }
        (reply,) = indexes.cluster.search(indexes.pattern("queries"), [body])
        hits = reply.get("hits", {}).get("hits", ())  # a lost shard of last month's must not hold up today's events
        found |= {hit["_source"]["query_id"]: hit["_source"] for hit in hits}
    return found
