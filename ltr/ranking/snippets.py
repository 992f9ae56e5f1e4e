"""The stretch of a document's text that shows best why it matched, and the words to mark in it."""

import heapq
import html
from bisect import bisect_right
from collections.abc import Callable

import regex

from ltr.ranking.messages import Highlight
from ltr.text.folding import HAN
from ltr.text.identifiers import FUNCTION_WORDS
from ltr.text.offsets import Finder, Occurrence
from ltr.text.query import Query

SNIPPET_CHARACTERS = 200
CHINESE_SNIPPET_CHARACTERS = 90
_OPENING_CHARACTERS = 100  # a text is Chinese if these hold more than `_CHINESE_IN_OPENING` Chinese ones
_CHINESE_IN_OPENING = 30
CHARACTERS_READ = 200_000  # for one reply; each text may take half of what is left
CHARACTERS_SEARCHED = 2_000_000  # in each text that is longer than its share
_TERMS_SEARCHED = 3  # there; the query's rarest
RARE_IDF = 2.5  # a commoner Chinese character, outside the query's word, is some other word
CLOSENESS = 0.2  # what a window loses when its terms are spread over all of it
_OCCURRENCES_WEIGHED = 30  # of each term; later ones make the same kinds of window
_OCCURRENCES_A_TERM = 3  # itself and its overlays
_CHARACTERS_A_TERM = 60
_SENTENCE_END = regex.compile(r"(?r)[.!?]\s+|[。！？\n]\s*")
_WORD_BREAK = regex.compile(r"\s+|\p{Han}\K|\p{P}\K(?=\p{Han})")
_LAST_WORD_BREAK = regex.compile(r"(?r)\s|(?=\p{Han})")

Span = tuple[int, int]


class Highlighter:
    def __init__(self, query: Query, idf: Callable[[str], float]) -> None:
        terms = [term for term in query.weights if term not in FUNCTION_WORDS or query.required] or [*query.weights]
        in_words = {character for term in terms if len(term) == 2 and HAN.match(term) for character in term}
        terms = [term for term in terms if term not in in_words or idf(term) >= RARE_IDF]
        self._weights = {term: query.weights[term] * idf(term) for term in terms}
        self._phrases = query.required
        quoted = {term for phrase in query.required for term in (*phrase.terms, phrase.whole) if term}
        self._only_in_phrases = {
            term for term in query.weights if term in quoted or set(term) <= quoted
        } - query.unquoted
        self._finder = Finder(self._weights.keys() | quoted)
        self._unread = CHARACTERS_READ

    def highlight(self, text: str) -> Highlight:
        return _marked(text, _joined(self._found(text)))

    def focus(self, text: str) -> int:
        """Where it matches best."""
        return self._best_window(self._found(text), SNIPPET_CHARACTERS)[0]

    def snippet(self, text: str) -> tuple[str, Highlight]:
        skipped = self._skipped(text)
        text = text[skipped:]
        found = self._found(text)
        size = CHINESE_SNIPPET_CHARACTERS if _is_chinese(text) else SNIPPET_CHARACTERS
        start, end = _widened(text, self._best_window(found, size), size) if len(text) > size else (0, len(text))
        lead = "…" if start + skipped > 0 else ""
        trail = "…" if end < len(text) else ""
        snippet = lead + text[start:end] + trail
        inside = [each for each in found if start <= each.start and each.end <= end]
        shift = len(lead) - start
        return snippet, _marked(snippet, [(first + shift, last + shift) for first, last in _joined(inside)])

    @property
    def _allowance(self) -> int:
        return max(self._unread // 2, SNIPPET_CHARACTERS)

    def _skipped(self, text: str) -> int:
        """Of a text too long to analyse: the stretch before the rarest term that a plain search finds."""
        if len(text) <= self._allowance:
            return 0
        lowered = text[:CHARACTERS_SEARCHED].lower()
        rarest = heapq.nlargest(_TERMS_SEARCHED, self._weights, self._weights.__getitem__)
        offset = next((each for each in map(lowered.find, rarest) if each >= 0), 0)
        if offset < self._allowance // 2:
            return 0
        space = text.find(" ", offset - SNIPPET_CHARACTERS // 2, offset)
        return space + 1 if space >= 0 else offset

    def _found(self, text: str) -> list[Occurrence]:
        read = text[: self._allowance]
        self._unread -= len(read)
        found = sorted(self._finder.occurrences(read)) if self._weights else []
        if self._phrases:
            found = self._within_phrases(read, found)
        if read.isascii():
            return found
        # Where the text has a Chinese word of the query, its characters elsewhere are mostly other words.
        in_pairs = {
            character for each in found if len(each.term) == 2 and HAN.match(each.term) for character in each.term
        }
        return [each for each in found if each.term not in in_pairs]

    def _within_phrases(self, text: str, found: list[Occurrence]) -> list[Occurrence]:
        """A quoted word is marked only where its whole phrase stands."""
        inside: set[Occurrence] = set()
        for phrase in self._phrases:
            for number, first in enumerate(found):
                if first.term not in (phrase.terms[0], phrase.whole):
                    continue
                following = found[number : number + _OCCURRENCES_A_TERM * len(phrase.terms)]
                ends = (each.end for each in following if each.term in (phrase.terms[-1], phrase.whole))
                near = (end for end in ends if end - first.start <= _CHARACTERS_A_TERM * len(phrase.terms))
                if end := next((end for end in near if phrase.is_spelt_by(text[first.start : end])), None):
                    inside.update(each for each in following if each.end <= end)
        kept = (each for each in found if each in inside or each.term not in self._only_in_phrases)
        return [each for each in kept if each.term in self._weights]

    def _best_window(self, found: list[Occurrence], size: int) -> Span:
        """The span of the most and rarest distinct terms that fits, and of equals the tightest and first."""
        best = 0.0
        best_span = (0, 0)
        tried = dict.fromkeys(self._weights, 0)
        starts = [each.start for each in found]
        for number, first in enumerate(found):
            tried[first.term] += 1
            if tried[first.term] > _OCCURRENCES_WEIGHED:
                continue
            seen = set()
            weight = 0.0
            end = first.end
            for each in found[number : bisect_right(starts, first.start + size)]:
                if each.term not in seen and each.end - first.start <= size:
                    seen.add(each.term)
                    weight += self._weights[each.term]
                    end = max(end, each.end)
                    score = weight * (1 - CLOSENESS * (end - first.start) / size)
                    if score > best + 1e-9:
                        best = score
                        best_span = (first.start, end)
        return best_span


def _is_chinese(text: str) -> bool:
    return not text.isascii() and len(HAN.findall(text[:_OPENING_CHARACTERS])) > _CHINESE_IN_OPENING


def _widened(text: str, span: Span, size: int) -> Span:
    """To `size`, from the start of its sentence if there is room, and never through a word."""
    earliest = max(min(span[1], len(text)) - size, 0)
    if sentence := _SENTENCE_END.search(text, earliest, span[0]):
        start = sentence.end()
    elif earliest and (word := _WORD_BREAK.search(text, (earliest + span[0]) // 2, span[0])):
        start = word.end()
    else:
        start = span[0] if earliest else 0
    if start + size >= len(text):
        return start, len(text)
    last = _LAST_WORD_BREAK.search(text, max(span[1], start + size // 2), start + size + 1)
    return start, min(last.start(), start + size) if last else start + size


def _joined(found: list[Occurrence]) -> list[Span]:
    spans: list[Span] = []
    for start, end, _ in found:
        if spans and start <= spans[-1][1]:
            spans[-1] = spans[-1][0], max(end, spans[-1][1])
        else:
            spans.append((start, end))
    return spans


def _marked(text: str, spans: list[Span]) -> Highlight:
    escape: Callable[[str], str] = html.escape if any(map(text.__contains__, "&<>\"'")) else str
    pieces: list[str] = []
    done = 0
    for start, end in spans:
        pieces += escape(text[done:start]), "<mark>", escape(text[start:end]), "</mark>"
        done = end
    return Highlight(html="".join(pieces) + escape(text[done:]), offsets=spans)
