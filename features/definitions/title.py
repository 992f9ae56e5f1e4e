"""How closely the query reads like a document's title."""

from collections.abc import Iterator

import numpy as np

from ltr.features.history import History
from ltr.features.registry import FALLING, RISING, Column, feature
from ltr.index.evidence import Tokens
from ltr.ranking.candidates import Candidates
from ltr.runtime.arrays import Floats, Ints
from ltr.runtime.kernels import kernel
from ltr.text.analyzer import OVERLAY, VALUE_START, plain_spelling


@feature
def title_terms(candidates: Candidates, history: History) -> Iterator[Column]:
    if (field := candidates.title_field) is None:
        return
    evidence, named = candidates.evidence, candidates.named_share[:, field]
    weight, first_asked = _title_weights(evidence.tokens, evidence.starts, field, evidence.lengths.shape[1])
    yield Column("title_length", evidence.lengths[:, field])
    yield Column("title_unasked_weight", weight * (1 - named), FALLING)
    yield Column("title_asked_over_best", candidates.over_best(weight * named), RISING)
    yield Column("query_best_title_named", candidates.best(named))
    yield Column("title_first_term_asked", first_asked, RISING)


@feature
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
    whole, first = np.zeros(len(starts) - 1), np.zeros(len(starts) - 1)
    for document in range(len(whole)):
        cell, cells = document * fields + field, tokens.cell[starts[document] : starts[document + 1]]
        for i in range(starts[document] + np.searchsorted(cells, cell), starts[document + 1]):
            if tokens.cell[i] == cell and not tokens.marks[i] & OVERLAY:
                whole[document] += tokens.idf[i]
                if tokens.marks[i] & VALUE_START and tokens.slot[i] >= 0:
                    first[document] = tokens.idf[i]
    return whole, first


@kernel
def trigram_similarity(query: Ints, titles: Ints) -> Floats:
    """Dice's coefficient over character trigrams, with a space at either end."""

    def trigrams(letters: Ints, into: Ints) -> int:
        size, window = 0, np.int64(32)
        while size < len(letters) and letters[size]:
            size += 1
        for i in range(size + 1):
            window = (window << 21 | np.int64(letters[i] if i < size else 32)) & (2**63 - 1)
            into[max(i - 1, 0)] = window
        return size

    wanted, theirs = np.zeros(len(query) + 1, np.int64), np.zeros(titles.shape[1] + 1, np.int64)
    wanted, similarity = np.unique(wanted[: trigrams(query, wanted)]), np.zeros(len(titles))
    for number in range(len(titles) if len(wanted) else 0):
        size, shared = trigrams(titles[number], theirs), 0
        for trigram in wanted:
            found = False
            for i in range(size):
                found |= theirs[i] == trigram
            shared += found
        similarity[number] = 2 * shared / (len(wanted) + size)
    return similarity


@kernel
def edit_similarity(query: Ints, titles: Ints) -> Floats:
    """From 0 to 100, by the longest common subsequence, with a bit for each letter of the query (Hyyrö, 2004)."""
    one, by_letter, similarity = np.uint64(1), np.zeros(128, np.uint64), np.full(len(titles), 100.0)
    for i, letter in enumerate(query):
        by_letter[min(letter, 127)] |= one << np.uint64(i)
    for number, title in enumerate(titles):
        unmatched, size = ~np.uint64(0), 0
        while size < len(title) and title[size]:
            matches = by_letter[title[size]] if title[size] < 127 else np.uint64(0)
            for i in range(len(query) if title[size] >= 127 else 0):
                matches |= np.uint64(query[i] == title[size]) << np.uint64(i)
            taken = unmatched & matches
            unmatched, size = (unmatched + taken) | (unmatched - taken), size + 1
        common = 0
        for i in range(len(query)):
            common += not unmatched >> np.uint64(i) & one
        if size + len(query):
            similarity[number] = 200 * common / (size + len(query))
    return similarity
