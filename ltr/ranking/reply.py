"""One page of an order, as a reply. Only the columns named under [api] leave."""

import secrets
import time
from collections.abc import Callable, Sequence
from datetime import datetime
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np

from ltr.catalog.cells import restored
from ltr.catalog.exposure import link_column
from ltr.filters import INSTANT
from ltr.index.interface import Matches
from ltr.index.signature import Signature
from ltr.ranking.candidates import Candidates
from ltr.ranking.facets import count_matches
from ltr.ranking.legs.leg import BM25, VECTOR
from ltr.ranking.matches import Matcher
from ltr.ranking.messages import (
    MAX_RESULTS,
    MOST_PASSAGES,
    CitedPassage,
    Explanation,
    Hit,
    LegExplanation,
    SearchReply,
    SearchRequest,
)
from ltr.ranking.order import Order
from ltr.ranking.passages.choosing import best_passage, within_budget
from ltr.ranking.passages.found import FoundPassage
from ltr.ranking.snippets import Highlighter
from ltr.settings import ApiSettings, Settings
from ltr.text.passages import without_heading_marks

Explainer = Callable[[Candidates, Sequence[int]], list[Explanation]]


class _Listed(NamedTuple):
    doc_id: str
    score: float
    passage: FoundPassage | None


def reply_to(
    request: SearchRequest,
    candidates: Candidates,
    order: Order,
    explain: Explainer | None,
    matcher: Matcher,
    settings: Settings,
    problems: list[str],
    confidence: float | None,
) -> SearchReply:
    is_unanswered = confidence is not None and confidence < request.min_confidence
    if is_unanswered:
        order = order.with_ids([])
    index = candidates.index
    trace = candidates.trace
    given = request.given
    end = MOST_PASSAGES if request.budget else request.offset + request.limit
    ordered = order.ids[request.offset : end]
    # An order that was kept from the first page may name what has since been deleted or hidden.
    in_scope = set(index.fetch([], ordered, candidates.scope)[1])
    page = [doc_id for doc_id in ordered if doc_id in in_scope or (given and doc_id not in index)]
    with trace.timing("snippets"):
        highlighter = Highlighter(candidates.query, index.idf)
        listed = _listed(request, page, in_scope, candidates, order, settings.api.snippet, highlighter)
        page = list(dict.fromkeys(each.doc_id for each in listed))
        explained = _explanations(page, candidates, order, explain) if request.explain else {}
        api = settings.api if request.fields is None else settings.api.model_copy(update={"fields": request.fields})
        hits = _hits(listed, in_scope, candidates, api, explained, highlighter)

    counted = None
    if request.count or request.facets:
        with trace.timing("facets"):
            matches = matcher.matches(candidates) if given is None else Matches(ids=tuple(given))
            if is_unanswered:
                matches = Matches()
            counted = count_matches(request, index, matches, candidates.scope, page, settings)
        hits = [hit.model_copy(update={"related": hit.id not in counted.matching}) for hit in hits]

    if index.shortfalls:
        trace.fallbacks.append("partial_index")
    return SearchReply(
        search_id=secrets.token_hex(16),
        ranker=order.ranker,
        model=order.model,
        corrected_query=candidates.query.corrected or (request.query if request.was_cut else None),
        excluded=list(candidates.query.excluded_words),
        query_filters={candidates.scope.filter[-1].column: candidates.query.price} if candidates.query.price else {},
        hits=hits,
        confidence=confidence,
        more=not request.budget and end < min(len(order.ids), MAX_RESULTS),
        total=counted.total if counted else None,
        facets=counted.facets if counted and counted.facets else None,
        facet_stats=counted.stats if counted and counted.stats else None,
        degraded=[*problems, *index.shortfalls, *order.degraded],
        degraded_codes=list(trace.fallbacks),
        took_ms=round((time.perf_counter() - trace.started) * 1000, 2),
        experiment=order.with_ids(page).experiment if order.experiment else None,
    )


def _listed(
    request: SearchRequest,
    page: list[str],
    indexed: set[str],
    candidates: Candidates,
    order: Order,
    column: str,
    highlighter: Highlighter,
) -> list[_Listed]:
    if request.budget:
        most = min(request.limit, MOST_PASSAGES) if "limit" in request.model_fields_set else MOST_PASSAGES
        drawn_on = [doc_id for doc_id in page if doc_id in indexed]
        chosen = within_budget(candidates, column, drawn_on, request.budget, most, highlighter.focus)
        return [_Listed(passage.doc_id, score, passage) for passage, score in chosen]
    scores = dict(zip(order.ids, order.scores, strict=True))
    passages = {doc_id: best_passage(candidates, column, doc_id) for doc_id in indexed} if request.passages else {}
    return [_Listed(doc_id, scores[doc_id], passages.get(doc_id)) for doc_id in page]


def _hits(
    listed: list[_Listed],
    indexed: set[str],
    candidates: Candidates,
    api: ApiSettings,
    explained: dict[str, Explanation],
    highlighter: Highlighter,
) -> list[Hit]:
    index = candidates.index
    roles = index.signature.columns
    searched = [name for name in api.fields if roles.get(name) in ("title", "text")]

    def hit(doc_id: str, score: float, passage: FoundPassage | None) -> Hit:
        if doc_id not in indexed:
            return Hit(id=doc_id, score=None, fields={})
        row = index.fields(doc_id, api.fields if passage else [*api.fields, api.snippet])
        text = passage.text if passage else str(row.get(api.snippet) or "")
        snippet, marks = highlighter.snippet(without_heading_marks(text) if index.signature.passages else text)
        fields = returned_fields(row, api.fields, index.signature)
        return Hit(
            id=doc_id,
            score=score,
            fields=fields,
            highlights={name: highlighter.highlight(row[name]) for name in searched if row[name]},
            snippet=snippet,
            snippet_highlight=marks,
            passage=_cited(passage, fields) if passage else None,
            explain=explained.get(doc_id),
        )

    return list(starmap(hit, listed))


def _cited(passage: FoundPassage, fields: dict[str, Any]) -> CitedPassage:
    place = passage.place
    link = fields.get(link_column(list(fields)) or "")
    link = link if isinstance(link, str) else passage.doc_id
    if place.anchor:
        link = f"{link.partition('#')[0] if '://' in link else link}#{place.anchor}"
    heading = " > ".join(place.headings)
    return CitedPassage(
        text=passage.text, heading=heading, start=place.start, end=place.end, anchor=place.anchor, link=link
    )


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
