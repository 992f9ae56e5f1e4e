"""How closely the query reads like a document's title."""

from collections.abc import Iterator

import numpy as np

from ltr.features.history import History
from ltr.features.registry import FALLING, RISING, Column, Description, feature
from ltr.index.evidence import Tokens
from ltr.ranking.candidates import Candidates
from ltr.runtime.arrays import Floats, Ints
from ltr.runtime.kernels import kernel
from ltr.text.analyzer import OVERLAY, VALUE_START, plain_spelling

_SPACE = ord(" ")
_LETTER_BITS = 21  # of a code point, so that three fit in one integer
_TRIGRAM_MASK = 2 ** (3 * _LETTER_BITS) - 1
_TABLED_LETTERS = 127  # lower code points are looked up in a table, and the rest are searched for


@feature(
    about={
        "title_length": Description("product", "The length of its title", "标题长度"),
        "title_unasked_weight": Description(
            "words", "Title words that were not asked for, weighted by IDF", "标题中未被查询的词"
        ),
        "title_asked_over_best": Description(
            "words", "Title words that were asked for, against the best", "标题中被查询的词（相对于最佳者）"
        ),
        "query_best_title_named": Description(
            "words", "How fully the query names any title", "查询说出某个标题的完整程度"
        ),
        "title_first_term_asked": Description("words", "Its title begins with a query word", "标题以查询词开头"),
    }
)
def title_terms(candidates: Candidates, history: History) -> Iterator[Column]:
    if (field := candidates.title_field) is None:
        return
    evidence = candidates.evidence
    named = candidates.named_share[:, field]
    weight, first_asked = _title_weights(evidence.tokens, evidence.starts, field, evidence.lengths.shape[1])
    yield Column("title_length", evidence.lengths[:, field])
    yield Column("title_unasked_weight", weight * (1 - named), FALLING)
    yield Column("title_asked_over_best", candidates.over_best(weight * named), RISING)
    yield Column("query_best_title_named", candidates.best(named))
    yield Column("title_first_term_asked", first_asked, RISING)


@feature(
    about={
        "title_trigrams": Description("words", "Its title is spelt like the query", "标题与查询拼写相近"),
        "title_trigrams_over_best": Description(
            "words", "Its title's spelling, against the closest title's", "标题的拼写相近程度（相对于最接近者）"
        ),
        "title_edit_similarity": Description(
            "words", "Its title has the query's letters in order", "标题按顺序含有查询的字符"
        ),
    }
)
def title_spelling(candidates: Candidates, history: History) -> Iterator[Column]:
    if candidates.signature.title is None:
        return
    query = np.array([*map(ord, plain_spelling(candidates.query.text))], np.uint32)
    trigrams = trigram_similarity(query, candidates.evidence.titles)
    yield Column("title_trigrams", trigrams, RISING)
    yield Column("title_trigrams_over_best", candidates.over_best(trigrams), RISING)
    yield Column("title_edit_similarity", edit_similarity(query, candidates.evidence.titles), RISING)


@kernel
def _title_weights(tokens: Tokens, starts: Ints, field: int, fields: int) -> tuple[Floats, Floats]:
    """The rarity of each title's terms together, and that of its first if the query has it."""
    whole = np.zeros(len(starts) - 1)
    first = np.zeros(len(starts) - 1)
    for document in range(len(whole)):
        cell = document * fields + field
        cells = tokens.cell[starts[document] : starts[document + 1]]
        for token in range(starts[document] + np.searchsorted(cells, cell), starts[document + 1]):
            if tokens.cell[token] == cell and not tokens.marks[token] & OVERLAY:
                whole[document] += tokens.idf[token]
                if tokens.marks[token] & VALUE_START and tokens.slot[token] >= 0:
                    first[document] = tokens.idf[token]
    return whole, first


@kernel
def trigram_similarity(query: Ints, titles: Ints) -> Floats:
    """Dice's coefficient over character trigrams, with a space at either end."""

    def trigrams(letters: Ints, into: Ints) -> int:
        size = 0
        while size < len(letters) and letters[size]:
            size += 1
        window = np.int64(_SPACE)
        for at in range(size + 1):
            letter = np.int64(letters[at] if at < size else _SPACE)
            window = (window << _LETTER_BITS | letter) & _TRIGRAM_MASK
            into[max(at - 1, 0)] = window
        return size

    similarity = np.zeros(len(titles))
    in_query = np.zeros(len(query) + 1, np.int64)
    wanted = np.unique(in_query[: trigrams(query, in_query)])
    if not len(wanted):
        return similarity
    in_title = np.zeros(titles.shape[1] + 1, np.int64)
    for row in range(len(titles)):
        size = trigrams(titles[row], in_title)
        shared = 0
        for trigram in wanted:
            found = False
            for at in range(size):
                found |= in_title[at] == trigram
            shared += found
        similarity[row] = 2 * shared / (len(wanted) + size)
    return similarity


@kernel
def edit_similarity(query: Ints, titles: Ints) -> Floats:
    """From 0 to 100, by the longest common subsequence, with a bit for each letter of the query (Hyyrö, 2004)."""
    one = np.uint64(1)
    by_letter = np.zeros(_TABLED_LETTERS + 1, np.uint64)
    for bit, letter in enumerate(query):
        by_letter[min(letter, _TABLED_LETTERS)] |= one << np.uint64(bit)
    similarity = np.full(len(titles), 100.0)
    for row, title in enumerate(titles):
        unmatched = ~np.uint64(0)
        size = 0
        while size < len(title) and title[size]:
            if title[size] < _TABLED_LETTERS:
                matches = by_letter[title[size]]
            else:
                matches = np.uint64(0)
                for bit in range(len(query)):
                    matches |= np.uint64(query[bit] == title[size]) << np.uint64(bit)
            taken = unmatched & matches
            unmatched = (unmatched + taken) | (unmatched - taken)
            size += 1
        common = 0
        for bit in range(len(query)):
            common += not unmatched >> np.uint64(bit) & one
        if size + len(query):
            similarity[row] = 200 * common / (size + len(query))
    return similarity
