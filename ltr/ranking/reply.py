"""One page of an order, as a reply. Only the columns named under [api] leave."""

import secrets
import time
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

import numpy as np

from ltr.catalog.cells import restored
from ltr.filters import INSTANT
from ltr.index.interface import Matches
from ltr.index.signature import Signature
from ltr.ranking.candidates import Candidates
from ltr.ranking.facets import count_matches
from ltr.ranking.legs.leg import BM25, VECTOR
from ltr.ranking.matches import Matcher
from ltr.ranking.messages import MAX_RESULTS, Explanation, Hit, LegExplanation, SearchReply, SearchRequest
from ltr.ranking.order import Order
from ltr.ranking.snippets import Highlighter
from ltr.settings import ApiSettings, Settings

Explainer = Callable[[Candidates, Sequence[int]], list[Explanation]]


def reply_to(
    request: SearchRequest,
    candidates: Candidates,
    order: Order,
    explain: Explainer | None,
    matcher: Matcher,
    settings: Settings,
    problems: list[str],
) -> SearchReply:
    index = candidates.index
    trace = candidates.trace
    given = request.given
    end = request.offset + request.limit
    ordered = order.ids[request.offset : end]
    # An order that was kept from the first page may name what has since been deleted or hidden.
    in_scope = set(index.fetch([], ordered, candidates.scope)[1])
    page = [doc_id for doc_id in ordered if doc_id in in_scope or (given and doc_id not in index)]
    with trace.timing("snippets"):
        explained = _explanations(page, candidates, order, explain) if request.explain else {}
        api = settings.api if request.fields is None else settings.api.model_copy(update={"fields": request.fields})
        hits = _hits(page, in_scope, candidates, order, api, explained)

    counted = None
    if request.count or request.facets:
        with trace.timing("facets"):
            matches = matcher.matches(candidates) if given is None else Matches(ids=tuple(given))
            counted = count_matches(request, index, matches, candidates.scope, page, settings)
        hits = [hit.model_copy(update={"related": hit.id not in counted.matching}) for hit in hits]

    if index.shortfalls:
        trace.fallbacks.append("partial_index")
    return SearchReply(
        search_id=secrets.token_hex(16),
        ranker=order.ranker,
        model=order.model,
        corrected_query=candidates.query.corrected,
        excluded=list(candidates.query.excluded_words),
        query_filters={candidates.scope.filter[-1].column: candidates.query.price} if candidates.query.price else {},
        hits=hits,
        more=end < min(len(order.ids), MAX_RESULTS),
        total=counted.total if counted else None,
        facets=counted.facets if counted and counted.facets else None,
        facet_stats=counted.stats if counted and counted.stats else None,
        degraded=[*problems, *index.shortfalls, *order.degraded],
        degraded_codes=list(trace.fallbacks),
        took_ms=round((time.perf_counter() - trace.started) * 1000, 2),
        experiment=order.with_ids(page).experiment if order.experiment else None,
    )


def _hits(
    page: list[str],
    indexed: set[str],
    candidates: Candidates,
    order: Order,
    api: ApiSettings,
    explained: dict[str, Explanation],
) -> list[Hit]:
    index = candidates.index
    rows = {doc_id: index.fields(doc_id, [*api.fields, api.snippet]) for doc_id in indexed}
    scores = dict(zip(order.ids, order.scores, strict=True))
    highlighter = Highlighter(candidates.query, index.idf)
    searched = [name for name in api.fields if index.signature.columns.get(name) in ("title", "text")]

    def hit(doc_id: str) -> Hit:
        if (row := rows.get(doc_id)) is None:
            return Hit(id=doc_id, score=None, fields={})
        snippet, marks = highlighter.snippet(str(row.get(api.snippet) or ""))
        return Hit(
            id=doc_id,
            score=scores[doc_id],
            fields=returned_fields(row, api.fields, index.signature),
            highlights={name: highlighter.highlight(row[name]) for name in searched if row[name]},
            snippet=snippet,
            snippet_highlight=marks,
            explain=explained.get(doc_id),
        )

    return [hit(doc_id) for doc_id in page]


def _explanations(
    page: list[str], candidates: Candidates, order: Order, explain: Explainer | None
) -> dict[str, Explanation]:
    recalled = [doc_id for doc_id in page if doc_id in candidates.indices]
    indices = [candidates.indices[doc_id] for doc_id in recalled]
    found = explain(candidates, indices) if explain else [explain_legs(candidates, row) for row in indices]
    by_id = dict(zip(recalled, found, strict=True))
    return {
        doc_id: by_id.get(doc_id, Explanation()).model_copy(
            update={"rules": order.rules.get(doc_id, []), "rank_before_rules": order.rank_before_rules.get(doc_id)}
        )
        for doc_id in page
    }


def explain_legs(candidates: Candidates, i: int) -> Explanation:
    legs = {}
    for name, ranks in candidates.leg_ranks.items():
        rank = int(ranks[i]) if np.isfinite(ranks[i]) else None
        legs[name] = LegExplanation(score=candidates.leg_scores(name)[i], rank=rank)
    return Explanation(
        bm25=legs[BM25].score,
        bm25_rank=legs[BM25].rank,
        cosine=legs[VECTOR].score,
        vector_rank=legs[VECTOR].rank,
        legs=legs,
    )


def returned_fields(row: dict[str, Any], names: Sequence[str], signature: Signature) -> dict[str, Any]:
    roles = signature.columns
    return {name: restored(row[name]) if roles.get(name) == "stored" else _plain(row.get(name)) for name in names}


def _plain(value: Any) -> Any:
    if isinstance(value, datetime):
        if value.time() == datetime.min.time():
            return value.date().isoformat()
        just_before = value - INSTANT  # a time of midnight is stored an instant late, to tell it from a bare day
        return (just_before if just_before.time() == datetime.min.time() else value).isoformat()
    return int(value) if isinstance(value, float) and value.is_integer() else value
