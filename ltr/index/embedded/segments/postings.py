"""A segment's inverted index, and the loops that search it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ltr.index import bm25
from ltr.index.embedded.segments.mapped_arrays import load_array
from ltr.index.embedded.segments.tokens import Forward, load_analysed
from ltr.index.signature import Signature
from ltr.runtime.arrays import Flags, Floats, Ints
from ltr.runtime.kernels import kernel
from ltr.runtime.prefetch import AHEAD, prefetch
from ltr.text.analyzer import ANALYZER_VERSION, FRAGMENT, OVERLAY, STOP, VALUE_START, WORD_END, WORD_START, form_code
from ltr.text.identifiers import Phrase

_WHOLE_WORD = WORD_START | WORD_END


def write_postings(folder: Path, signature: Signature) -> None:
    forward = load_analysed(folder).forward
    token_offsets, token_terms, _, _ = forward
    vocabulary = int(token_terms.max(initial=-1)) + 1
    frequencies = count_documents(forward, np.arange(len(token_offsets) - 1), vocabulary, len(signature.fields))
    offsets = np.append(0, np.cumsum(frequencies[:, -1], dtype=np.int64))
    rows, counts = _inverted(forward, offsets, bm25.boosts_of(signature.bm25, signature.fields))
    arrays = {"frequencies": frequencies, "posting_offsets": offsets, "posting_rows": rows, "posting_counts": counts}
    for name, values in arrays.items():
        np.save(folder / f"{name}.npy", values)


class Postings:
    def __init__(self, folder: Path, signature: Signature) -> None:
        self.analysed = load_analysed(folder)
        self.frequencies = load_array(folder, "frequencies")  # as `count_documents` gives them
        if signature.analyzer == ANALYZER_VERSION:  # an older one is opened only to be analysed again
            self._forms = load_array(folder, "token_forms")
        self._offsets = load_array(folder, "posting_offsets")
        self._rows = load_array(folder, "posting_rows")
        self._counts = load_array(folder, "posting_counts")
        boosts = bm25.boosts_of(signature.bm25, signature.fields).astype(np.float32)
        self._boosted_lengths = self.analysed.lengths @ boosts

    def rows_with_all(self, terms: Sequence[int]) -> Ints:
        rows, *others = sorted(map(self._rows_with, terms), key=len)
        for other in others:
            indices = np.searchsorted(other, rows).clip(max=len(other) - 1)
            rows = rows[other[indices] == rows]
        return rows

    def with_phrase(self, phrase: Phrase, terms: Sequence[int], whole: int) -> Ints:
        """The rows that have its `terms` side by side, or the word `whole`."""
        rows = np.concatenate([self.rows_with_all(terms), self._rows_with(whole)])
        # -1 takes any form, and a phrase that was not quoted crosses any stop.
        forms = np.array(
            [*map(form_code, (*phrase.forms, phrase.whole_form))] if phrase.forms else [-1] * (len(terms) + 1)
        )
        stops = np.array(phrase.stops or [True] * len(terms))
        return rows[_has_phrase(self.analysed.forward, self._forms, rows, np.array([*terms, whole]), forms, stops)]

    def best(
        self, terms: Ints, weights: Floats, norm: tuple[float, float], allowed: Flags, depth: int
    ) -> tuple[Ints, Floats]:
        """Rows and scores, among which are the `depth` best and all that tie with them. `weights` descend."""
        flat, slope = norm
        return _max_score(
            self._offsets, self._rows, self._counts, self._boosted_lengths, terms, weights, flat, slope, allowed, depth
        )

    def _rows_with(self, term: int) -> Ints:
        if not 0 <= term < len(self.frequencies):
            return self._rows[:0]
        return self._rows[self._offsets[term] : self._offsets[term + 1]]


@kernel
def count_documents(forward: Forward, rows: Ints, vocabulary: int, fields: int) -> Ints:
    """[term, field]: how many of `rows` have the term there. One more column is for anywhere."""
    offsets, terms, field_of, _ = forward
    counts = np.zeros((vocabulary, fields + 1), np.int32)
    last_row = np.full(vocabulary, -1)
    last_field = np.full(vocabulary, -1)
    for row in rows:
        for i in range(offsets[row], offsets[row + 1]):
            term = terms[i]
            field = field_of[i]
            counts[term, fields] += last_row[term] != row
            counts[term, field] += last_row[term] != row or last_field[term] != field
            last_row[term] = row
            last_field[term] = field
    return counts


@kernel
def _inverted(forward: Forward, starts: Ints, boosts: Floats) -> tuple[Ints, Floats]:
    offsets, terms, field_of, _ = forward
    rows = np.empty(starts[-1], np.int32)
    counts = np.zeros(starts[-1], np.float32)
    ends = starts[:-1].copy()
    for row in range(len(offsets) - 1):
        for i in range(offsets[row], offsets[row + 1]):
            term = terms[i]
            if ends[term] == starts[term] or rows[ends[term] - 1] != row:
                rows[ends[term]] = row
                ends[term] += 1
            counts[ends[term] - 1] += boosts[field_of[i]]
    return rows, counts


@kernel
def _max_score(
    offsets: Ints,
    rows: Ints,
    counts: Floats,
    lengths: Floats,
    terms: Ints,
    weights: Floats,
    flat: float,
    slope: float,
    allowed: Flags,
    depth: int,
) -> tuple[Ints, Floats]:
    """Term by term, merging into one sorted list (Turtle and Flood's MaxScore, 1995).

    A term adds less than its weight. Once those left cannot lift a new document among the best, they are only
    looked up for the documents that still have a chance, so a common word's long list is never read through.
    """
    found = np.empty(0, np.int32)
    scores = np.empty(0, np.float64)
    threshold = 0.0
    for number, term in enumerate(terms):
        later_weight = weights[number + 1 :].sum()
        remaining_weight = weights[number] + later_weight
        if term >= len(offsets) - 1:
            continue
        term_rows = rows[offsets[term] : offsets[term + 1]]
        term_counts = counts[offsets[term] : offsets[term + 1]]
        weight = weights[number]
        if remaining_weight < threshold:  # only look it up
            competitive = scores + remaining_weight >= threshold
            found = found[competitive]
            scores = scores[competitive]
            at = 0
            for i, row in enumerate(found):
                at = _gallop(term_rows, at, row)
                if at < len(term_rows) and term_rows[at] == row:
                    scores[i] += weight * term_counts[at] / (term_counts[at] + flat + slope * lengths[row])
        else:  # merge in its whole list
            merged = np.empty(len(found) + len(term_rows), np.int32)
            sums = np.empty(len(merged), np.float64)
            gains = np.empty(len(term_rows), np.float64)
            for at, count in enumerate(term_counts):  # a loop with no branch, so that its waits for memory overlap
                gains[at] = weight * count / (count + flat + slope * lengths[np.uint32(term_rows[at])])
            size = 0
            old = 0
            least = threshold - later_weight  # a row with less has no chance, so the next free place is used again
            for at, row in enumerate(term_rows):
                while old < len(found) and found[old] < row:
                    merged[size] = found[old]
                    sums[size] = scores[old]
                    size += scores[old] >= least
                    old += 1
                score = gains[at]
                if old < len(found) and found[old] == row:
                    score += scores[old]
                    old += 1
                if score >= least and allowed[row]:
                    merged[size] = row
                    sums[size] = score
                    size += 1
            while old < len(found):
                merged[size] = found[old]
                sums[size] = scores[old]
                size += scores[old] >= least
                old += 1
            found = merged[:size]
            scores = sums[:size]
        threshold = max(threshold, _nth_best(scores, depth))
    kept = scores >= threshold
    return found[kept], scores[kept]


@kernel
def _gallop(rows: Ints, start: int, row: int) -> int:
    """Where `row` belongs, from `start` on. It is usually near, so the steps double before they halve."""
    step = 8
    while start + step < len(rows) and rows[start + step] < row:
        start += step
        step *= 2
    return start + int(np.searchsorted(rows[start : start + step], row))


@kernel
def _nth_best(scores: Floats, depth: int) -> float:
    if len(scores) <= depth:
        return 0.0
    heap = np.zeros(depth)  # the least is first
    for score in scores:
        if score > heap[0]:
            at = 0
            while 2 * at + 1 < depth:
                child = 2 * at + 1
                if child + 1 < depth and heap[child + 1] < heap[child]:
                    child += 1
                if heap[child] >= score:
                    break
                heap[at] = heap[child]
                at = child
            heap[at] = score
    return float(heap[0])


@kernel
def _has_phrase(forward: Forward, spelt: Ints, rows: Ints, phrase: Ints, forms: Ints, stops: Flags) -> Flags:
    """`phrase` and `forms` end with those of the phrase as one word."""
    offsets, terms, _, marks = forward
    length = len(phrase) - 1

    def fits(token: int, step: int) -> bool:
        return bool(terms[token] == phrase[step] and (forms[step] < 0 or spelt[token] == forms[step]))

    found = np.zeros(len(rows), np.bool_)
    for number, row in enumerate(rows):
        soon = rows[min(number + AHEAD, len(rows) - 1)]
        prefetch(terms, offsets[soon], offsets[soon + 1])
        for start in range(offsets[row], offsets[row + 1]):
            if (terms[start] != phrase[0] and terms[start] != phrase[length]) or marks[start] & FRAGMENT:
                continue
            if fits(start, length) and (marks[start] & OVERLAY or marks[start] & _WHOLE_WORD == _WHOLE_WORD):
                found[number] = True
            elif fits(start, 0) and not marks[start] & OVERLAY:
                step = 1
                last = start
                for i in range(start + 1, offsets[row + 1]):
                    if not marks[i] & OVERLAY:
                        is_cut_off = marks[i] & VALUE_START or (marks[last] & STOP and not stops[step - 1])
                        if step == length or not fits(i, step) or is_cut_off:
                            break
                        step += 1
                        last = i
                found[number] = step == length
            if found[number]:
                break
    return found
