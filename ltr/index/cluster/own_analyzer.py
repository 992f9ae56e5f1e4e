"""What an attached index's own analyzer matches and ltr's does not, such as `masc` in `mascara` by edge n-grams."""

from collections.abc import Sequence
from dataclasses import dataclass

from ltr.index.cluster.attached_layout import AttachedLayout
from ltr.index.cluster.layout import among
from ltr.index.cluster.query_dsl import MAX_TERMS
from ltr.index.cluster.session import MAX_HITS, Session
from ltr.index.evidence import Evidence


@dataclass(frozen=True)
class OwnAnalyzer:
    layout: AttachedLayout
    fields: list[str]  # the signature's

    def add_matches(self, session: Session, ids: Sequence[str], evidence: Evidence) -> None:
        """Each counts as one occurrence in its field. It takes one round trip."""
        layout = self.layout
        terms = [term for term in evidence.terms if term.isalnum()][:MAX_TERMS]
        searches = {}
        for term in terms if ids else ():
            in_fields = [
                {"bool": {"filter": layout.term_in(term, [name]), "_name": name}} for name in layout.own_analyzer_fields
            ]
            query = {"bool": {"filter": among(ids), "should": in_fields, "minimum_should_match": 1}}
            searches[f"matches of term {evidence.slots[term]}"] = {
                "size": min(len(ids), MAX_HITS),
                "query": query,
            } | layout.only_ids
        rows = {doc_id: row for row, doc_id in enumerate(ids)}
        for name, reply in session.search(searches).items():
            slot = int(name.split()[-1])
            for hit in reply["hits"]["hits"]:
                for field in hit.get("matched_queries", ()):
                    cell = rows[layout.id_of(hit)], self.fields.index(field), slot
                    evidence.counts[cell] = max(evidence.counts[cell], 1)
