"""Ranking texts that are in no index."""

import math
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from rank_bm25 import BM25Okapi
from scipy.special import expit

from ltr.neural.cross_encoder import CrossEncoder, UnavailableError
from ltr.neural.encoder import Encoder
from ltr.ranking.cascade import Cascade
from ltr.runtime.arrays import Floats, best_first, safe_divide
from ltr.text.analyzer import analyze
from ltr.text.folding import simplify

EMBEDDED_CHARACTERS = 400
EMBEDDING_BUDGETS = 2  # as many of the cross-encoder's; texts that are left keep only their BM25 score
CHARACTERS_A_TOKEN = 4
_SENTENCE = re.compile(r"(?s).+?(?:[.!?]\s|[。\n]|\Z)")


@dataclass(frozen=True)
class RankedTexts:
    ranker: Literal["cross-encoder", "blend"]
    scores: Floats  # from 0 to 1
    degraded: list[str]


class _Bm25(BM25Okapi):  # type: ignore[misc]
    def _calc_idf(self, frequencies: Mapping[str, int]) -> None:
        """Lucene's. Okapi's is zero for a term in half the texts, which among a request's few is most that matter."""
        self.idf = {term: math.log1p((self.corpus_size - n + 0.5) / (n + 0.5)) for term, n in frequencies.items()}


def rank_texts(cascade: Cascade, query: str, texts: Sequence[str], max_tokens: int, *, overloaded: bool) -> RankedTexts:
    """By the cross-encoder if it can read them all in its budget; otherwise by BM25 and vectors."""
    settings = cascade.settings
    query = simplify(query)
    texts = [simplify(text[: max_tokens * CHARACTERS_A_TOKEN]) for text in texts]
    terms = _terms(query)
    corpus = list(map(_terms, texts))
    bm25 = _Bm25(corpus, k1=settings.bm25.k1, b=settings.bm25.b) if any(corpus) else None
    idf = {term: bm25.idf[term] for term in terms if term in bm25.idf} if bm25 else {}
    try:
        cross_encoder = cascade.reranker.stock.require(overloaded=overloaded)  # a tuned one knows only the catalog
        return RankedTexts("cross-encoder", _cross_encoded(cross_encoder, query, texts, idf), [])
    except UnavailableError as reason:
        degraded = [f"ranked by BM25 and vectors: {reason}"]

    lexical = sum((np.asarray(bm25.get_scores([term])) for term in idf if bm25), np.zeros(len(texts)))
    scores = safe_divide(lexical, float(lexical.max(initial=0)))
    if encoder := cascade.retriever.encoder:
        deadline = time.monotonic() + EMBEDDING_BUDGETS * settings.models.cross_encoder_budget_ms / 1000
        cosines = _cosines(encoder, query, texts, idf, best_first(lexical).tolist(), deadline)
        if left := int(np.isnan(cosines).sum()):
            degraded.append(f"there was no time to embed the {left:,} texts with the lowest BM25")
        cosines = np.nan_to_num(cosines).clip(min=0)
        weight = settings.recall.vector_weight
        scores = (1 - weight) * scores + weight * safe_divide(cosines, float(cosines.max(initial=0)))
    return RankedTexts("blend", scores.clip(0, 1), degraded)


def _cross_encoded(cross_encoder: CrossEncoder, query: str, texts: Sequence[str], idf: Mapping[str, float]) -> Floats:
    tokens = cross_encoder.affordable_length(query, texts)
    excerpts = [[_excerpt(text, len(cross_encoder.cut(text, tokens)[0]), idf)] for text in texts]
    logits = cross_encoder.score(query, excerpts, tokens)
    if len(logits) < len(texts):
        raise UnavailableError("timeout", "the cross-encoder ran out of time")
    return np.asarray(expit(logits[:, 0]))


def _cosines(
    encoder: Encoder, query: str, texts: Sequence[str], idf: Mapping[str, float], order: list[int], deadline: float
) -> Floats:
    vector = encoder.encode_query(query).values
    cosines = np.full(len(texts), np.nan)
    for row in order:
        if time.monotonic() < deadline:
            cosines[row] = encoder.encode_passage(_excerpt(texts[row], EMBEDDED_CHARACTERS, idf)) @ vector
    return cosines


def _excerpt(text: str, length: int, idf: Mapping[str, float]) -> str:
    """The stretch of this length that has the most of the query, from its first sentence that has any."""
    if len(text) <= length or not length:
        return text

    def weight(start: int, end: int) -> float:
        return math.fsum(idf[term] for term in idf.keys() & _terms(text[start:end]))

    starts = range(0, len(text), max(length // 2, 1))  # each stretch overlaps the next by half
    best = max(starts, key=lambda start: weight(start, start + length))
    if best == 0:
        return text[:length]
    best = next((each.start() for each in _SENTENCE.finditer(text, best, best + length) if weight(*each.span())), best)
    return text[best : best + length]


def _terms(text: str) -> list[str]:
    return [token.term for token in analyze(text)]
