"""A ranked page as the hits of a reply. Only the columns named under [api] leave."""

from collections.abc import Sequence
from datetime import datetime, time
from typing import Any

import numpy as np

from ltr.arrays import Floats
from ltr.ranking.candidates import Candidates
from ltr.ranking.messages import Explanation, Hit
from ltr.ranking.snippets import snippet
from ltr.settings import ApiSettings


def hits_of(
    page: Sequence[str], candidates: Candidates, scores: Floats, api: ApiSettings, explained: dict[str, Explanation]
) -> list[Hit]:
    places = [candidates.places[doc_id] for doc_id in page if doc_id in candidates.places]
    rows = dict(zip(places, candidates.documents[np.array(places, np.int64)].iter_rows(named=True), strict=True))
    weights = dict(zip(candidates.evidence.terms, candidates.evidence.idf * candidates.term_weights, strict=True))

    def hit(doc_id: str) -> Hit:
        if (place := candidates.places.get(doc_id)) is None:
            return Hit(id=doc_id, score=None, fields={}, snippet="")
        return Hit(
            id=doc_id,
            score=float(scores[place]),
            fields={name: _plain(rows[place].get(name)) for name in api.fields},
            snippet=snippet(rows[place].get(api.snippet) or "", weights),
            explain=explained.get(doc_id),
        )

    return [hit(doc_id) for doc_id in page]


def explain_legs(candidates: Candidates, place: int) -> Explanation:
    bm25_rank, vector_rank = (
        int(ranks[place]) if np.isfinite(ranks[place]) else None
        for ranks in (candidates.bm25_ranks, candidates.vector_ranks)
    )
    return Explanation(
        bm25=candidates.bm25[place], bm25_rank=bm25_rank, cosine=candidates.cosine[place], vector_rank=vector_rank
    )


def _plain(value: Any) -> Any:
    if isinstance(value, datetime):
        return (value.date() if value.time() == time() else value).isoformat()
    return int(value) if isinstance(value, float) and value.is_integer() else value
