"""The documents that are like one: in meaning, in their words, and by what the same visitors clicked."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ltr.index.bm25 import boosts_of
from ltr.index.document_text import titles_and_bodies
from ltr.index.interface import Index, IndexSearch, Scope, Selection, TermSearch, VectorSearch
from ltr.neural.identity import QueryVector
from ltr.ranking.legs.leg import BM25, VECTOR
from ltr.runtime.arrays import best_first, safe_divide
from ltr.text.analyzer import analyze

DEPTH = 50  # of each leg
KEY_TERMS = 15
TITLE_REPEATS = 3
READ_CHARACTERS = 1000
CLICK_WEIGHT = 1.0  # words and meaning together run to 1, and so do the shared visitors


def similar_ids(doc_id: str, index: Index, scope: Scope, clicked_with: Mapping[str, float]) -> list[str]:
    """The most similar first. `clicked_with` gives, from 0 to 1, how far other documents have the same visitors."""
    signature = index.signature
    scope = replace(scope, hidden=(*scope.hidden, Selection(ids=(doc_id,))))
    weights = _key_terms(doc_id, index)
    searches: dict[str, IndexSearch] = {BM25: TermSearch(weights, DEPTH)}
    (vector,) = index.vectors_of([doc_id])
    is_searched = signature.own_vectors is None or signature.own_vectors.searched
    if signature.encoder and is_searched and vector.any():
        searches[VECTOR] = VectorSearch(QueryVector(vector, signature.encoder), DEPTH)
    recalled = [each for ids in index.recall(searches, scope).values() for each in ids]
    recalled, clicked = index.fetch(list(dict.fromkeys(recalled)), list(clicked_with), scope)
    ids = list(dict.fromkeys(recalled + clicked))
    if not ids:
        return []

    boosts = boosts_of(signature.bm25, signature.fields)
    bm25 = index.evidence(ids, list(weights)).bm25(np.array(list(weights.values())), boosts, signature.bm25)
    scores = safe_divide(bm25, float(bm25.max())) / 2 + index.vectors_of(ids) @ vector / 2
    together = np.array([clicked_with.get(each, 0) for each in ids])
    scores += CLICK_WEIGHT * safe_divide(together, float(together.max()))
    return [ids[row] for row in best_first(scores).tolist()]


def _key_terms(doc_id: str, index: Index) -> dict[str, float]:
    """As Lucene's MoreLikeThis chooses them, by TF-IDF. A term that no other document has finds nothing."""
    ((title, body),) = titles_and_bodies(index.documents([doc_id]), index.signature)
    texts = [title[:READ_CHARACTERS]] * TITLE_REPEATS + [body[:READ_CHARACTERS]]
    counts = Counter(token.term for text in texts for token in analyze(text))
    weights = {term: 1 + np.log(count) for term, count in counts.items() if index.document_frequency(term) > 1}
    key_terms = sorted(weights, key=lambda term: (-weights[term] * index.idf(term), term))[:KEY_TERMS]
    return {term: float(weights[term]) for term in key_terms}
