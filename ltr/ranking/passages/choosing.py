"""Which passages a reply returns: each hit's best, or the best of all within a budget."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from ltr.ranking.candidates import Candidates
from ltr.ranking.passages.found import FoundPassage, read_passages, without_duplicates
from ltr.ranking.passages.scores import PassageScores
from ltr.runtime.arrays import Floats, best_first
from ltr.text.passages import Passage

PASSAGES_TRIED = 50  # beyond those that are wanted, since some repeat others or do not fit
MISFITS = 3  # after so many passages that were too long for what is left, any that fit would be only filler
_TIE_BREAK = 1e-9


def best_passage(candidates: Candidates, column: str, doc_id: str) -> FoundPassage:
    """An empty one for a document with no text."""
    scores = candidates.passages(column)
    row = candidates.indices[doc_id]
    own = scores.of(row)
    if own.start == own.stop:
        title = candidates.signature.title or column
        its_title = candidates.index.fields(doc_id, [title])[title] or ""
        return FoundPassage(doc_id, row, -1, Passage(0, 0), its_title, "", np.zeros(0, bool))
    return next(read_passages(candidates, column, [own.start + int(scores.final[own].argmax())]))


def within_budget(
    candidates: Candidates, column: str, ranked: Sequence[str], budget: int, most: int, focus: Callable[[str], int]
) -> list[tuple[FoundPassage, float]]:
    """With each one's score. `ranked` is the documents, after the model and the rules.

    `focus` tells where a text matches best, in case even the first passage is too long.
    """
    passages = candidates.passages(column)
    scores = in_documents_order(passages, passages.final, [candidates.indices[doc_id] for doc_id in ranked])
    fitting = _fitting(best_distinct(candidates, column, scores, most), budget, focus)
    return [(each, float(scores[each.number])) for each in islice(fitting, most)]


def best_distinct(candidates: Candidates, column: str, scores: Floats, wanted: int) -> Iterator[FoundPassage]:
    count = min(wanted + PASSAGES_TRIED, int(np.isfinite(scores).sum()))
    return without_duplicates(read_passages(candidates, column, best_first(scores, count).tolist() if count else []))


def in_documents_order(passages: PassageScores, values: Floats, rows: Sequence[int]) -> Floats:
    """Each document's values are moved together, so that their best come in the order of `rows`.

    That is how the trees and the rules, which rank documents, rank passages too. The others get minus infinity.
    """
    spans = [span for span in map(passages.of, rows) if span.stop > span.start]
    bests = [values[span].max() for span in spans]
    scores = np.full(len(values), -np.inf)
    for rank, (span, own_best, best) in enumerate(zip(spans, bests, sorted(bests, reverse=True), strict=True)):
        scores[span] = values[span] - own_best + best - rank * _TIE_BREAK
    return scores


def _fitting(passages: Iterator[FoundPassage], budget: int, focus: Callable[[str], int]) -> Iterator[FoundPassage]:
    left = budget
    misfits = 0
    for passage in passages:
        if len(passage.text) <= left:
            left -= len(passage.text)
            yield passage
        elif left == budget:
            yield _shortened(passage, budget, focus(passage.text))
            return
        elif (misfits := misfits + 1) == MISFITS:
            return


def _shortened(passage: FoundPassage, size: int, focus: int) -> FoundPassage:
    """To the whole lines around `focus`, where it has lines."""
    text = passage.text
    earliest = max(min(focus - size // 2, len(text) - size), 0)
    start = text.find("\n", earliest, focus) + 1 or earliest if earliest else 0
    end = min(start + size, len(text))
    if end < len(text):
        end = max(text.rfind("\n", focus, end + 1), 0) or max(text.rfind(" ", focus, end + 1), 0) or end
    offset = passage.place.start
    return replace(passage, place=passage.place._replace(start=offset + start, end=offset + end))
