"""How a document's words match the query's, field by field and together."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from ltr.features.history import History
from ltr.features.registry import FALLING, RISING, Column, Description, feature
from ltr.index.evidence import Tokens
from ltr.ranking.candidates import Candidates
from ltr.runtime.arrays import Floats, Ints, safe_divide
from ltr.runtime.kernels import kernel
from ltr.text.analyzer import OVERLAY, VALUE_START

MOST_FULL_MATCHES = 50  # counted; beyond that the count would mostly follow recall's depth


@feature(
    about={
        "bm25": Description("words", "Matches the query's words (BM25)", "与查询词的匹配程度（BM25）"),
        "bm25_over_best": Description(
            "words", "Matches the words, against the best match", "词语匹配程度（相对于最佳者）"
        ),
        "coverage": Description("words", "The share of the query that it has", "所含查询词的比例"),
        "coverage_over_best": Description(
            "words", "Its share of the query, against the best", "所含查询词的比例（相对于最佳者）"
        ),
        "all_terms": Description("words", "Has every word of the query", "含有全部查询词"),
        "rarest_missing_term": Description(
            "words", "How rare (IDF) the rarest query word is that it lacks", "所缺查询词中最罕见者的罕见程度（IDF）"
        ),
        "length": Description("product", "The length of its text", "文本长度"),
    }
)
def all_fields(candidates: Candidates, history: History) -> Iterator[Column]:
    found = candidates.has_term
    yield Column("bm25", candidates.bm25, RISING)
    yield Column("bm25_over_best", candidates.bm25_over_best, RISING)
    yield Column("coverage", candidates.coverage, RISING)
    yield Column("coverage_over_best", candidates.over_best(candidates.coverage), RISING)
    yield Column("all_terms", candidates.has_all_terms, RISING)
    yield Column("rarest_missing_term", (~found * candidates.typed_idf).max(axis=1, initial=0), FALLING)
    yield Column("length", candidates.evidence.lengths.sum(axis=1))


@feature(
    about={
        "coverage.{}": Description("words", "The share of the query in its {}", "其 {} 所含查询词的比例"),
        "bm25.{}": Description("words", "Its {} matches the words", "其 {} 与查询词的匹配程度"),
        "bm25_over_best.{}": Description(
            "words", "Its {} matches the words, against the best", "其 {} 的匹配程度（相对于最佳者）"
        ),
        "named.{}": Description("words", "How fully the query names its {}", "查询说出其 {} 的完整程度"),
    }
)
def each_field(candidates: Candidates, history: History) -> Iterator[Column]:
    bm25 = candidates.field_bm25
    over_best = candidates.over_best(bm25)
    coverage = safe_divide(candidates.matched @ candidates.typed_idf, float(candidates.typed_idf.sum()))
    for number, field in enumerate(candidates.signature.fields):
        role = candidates.signature.columns[field]
        yield Column(f"coverage.{field}", coverage[:, number], RISING)
        if role != "date":
            yield Column(f"bm25.{field}", bm25[:, number], RISING)
            yield Column(f"bm25_over_best.{field}", over_best[:, number], RISING)
        if role in ("title", "keyword"):
            yield Column(f"named.{field}", candidates.named_share[:, number], RISING)


@feature(
    about={
        "pairs": Description("words", "Has the words side by side, as typed", "查询词按输入顺序相邻出现"),
        "pairs_over_best": Description(
            "words", "Words side by side, against the best", "查询词相邻出现的程度（相对于最佳者）"
        ),
        "title_pairs": Description("words", "Its title has the words side by side", "查询词在标题中相邻出现"),
    }
)
def word_order(candidates: Candidates, history: History) -> Iterator[Column]:
    """The share of the query's neighbouring terms that are neighbours in the document too."""
    evidence = candidates.evidence
    pairs = list(dict.fromkeys(pairwise(evidence.slots[term] for term in candidates.query.sequence)))
    weights = np.array([evidence.idf[first] + evidence.idf[second] for first, second in pairs])
    documents, fields = evidence.lengths.shape
    title = -1 if candidates.title_field is None else candidates.title_field
    found = _side_by_side(evidence.tokens, np.array(pairs, np.int64).reshape(-1, 2), documents, fields, title)
    pairs_found, in_title = safe_divide(found @ weights, float(weights.sum()))
    yield Column("pairs", pairs_found, RISING)
    yield Column("pairs_over_best", candidates.over_best(pairs_found), RISING)
    if candidates.title_field is not None:
        yield Column("title_pairs", in_title, RISING)


@feature(
    about={
        "query_terms": Description("words", "The length of the query", "查询的长度"),
        "query_unknown_terms": Description("words", "Query words that no document has", "任何文档都没有的查询词数"),
        "query_best_coverage": Description(
            "words", "The most of the query that any document has", "文档所含查询词的最高比例"
        ),
        "query_full_matches": Description("words", "How many candidates have every word", "含有全部查询词的候选数"),
    }
)
def query_shape(candidates: Candidates, history: History) -> Iterator[Column]:
    yield Column("query_terms", len(candidates.query.sequence))
    yield Column("query_unknown_terms", float((~candidates.evidence.known[candidates.typed_slots]).sum()))
    yield Column("query_best_coverage", candidates.best(candidates.coverage))
    yield Column(
        "query_full_matches", min(float(candidates.has_all_terms[: candidates.recalled].sum()), MOST_FULL_MATCHES)
    )


@kernel
def _side_by_side(tokens: Tokens, pairs: Ints, documents: int, fields: int, title: int) -> Floats:
    """[anywhere or in the title, document, pair]: 1 where the pair stands side by side."""
    found = np.zeros((2, documents, len(pairs)))
    if not len(pairs):
        return found
    before = -1
    for token in range(len(tokens.slot)):
        if tokens.marks[token] & OVERLAY:
            continue
        slot = tokens.slot[token]
        if slot >= 0 and before >= 0 and not tokens.marks[token] & VALUE_START:
            document, field = divmod(tokens.cell[token], fields)
            for number in range(len(pairs)):
                if pairs[number, 0] == before and pairs[number, 1] == slot:
                    found[0, document, number] = 1
                    if field == title:
                        found[1, document, number] = 1
        before = slot
    return found
