"""Passages with their text, for the few that are read by the cross-encoder or returned."""

import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from cachetools import LRUCache, cached
from rapidfuzz import fuzz

from ltr.index.document_text import passage_text
from ltr.ranking.candidates import Candidates
from ltr.runtime.arrays import Flags
from ltr.text.passages import Passage, passages_of

KEPT_PASSAGES = 200_000  # whose places in their texts are remembered
DUPLICATE_SIMILARITY = 90  # out of 100, by edit distance
COMPARED_CHARACTERS = 1000


@dataclass(frozen=True)
class FoundPassage:
    doc_id: str
    row: int  # among the candidates
    number: int  # among all their passages
    place: Passage
    title: str
    document_text: str
    has_term: Flags

    @property
    def text(self) -> str:
        return self.document_text[self.place.start : self.place.end]

    @property
    def for_models(self) -> str:
        return passage_text(self.title, self.document_text, self.place)

    def repeats(self, better: "FoundPassage") -> bool:
        """Two entries from one template are no duplicates if each has its own word of the query."""
        if (self.has_term & ~better.has_term).any():
            return False
        texts = (each.text[:COMPARED_CHARACTERS] for each in (self, better))
        return bool(fuzz.ratio(*texts, score_cutoff=DUPLICATE_SIMILARITY))


def read_passages(candidates: Candidates, column: str, numbers: Iterable[int]) -> Iterator[FoundPassage]:
    """Each document is read once, and only when one of its passages is reached."""
    scores = candidates.passages(column)
    title = candidates.signature.title
    read: dict[int, tuple[str, str, list[Passage]]] = {}
    for number in numbers:
        row = int(np.searchsorted(scores.offsets, number, "right")) - 1
        doc_id = candidates.ids[row]
        if row not in read:
            cells = candidates.index.fields(doc_id, [column, title or column])
            read[row] = cells[title] or "" if title else "", cells[column], _places_in(cells[column])
        its_title, text, places = read[row]
        place = places[number - scores.offsets[row]]
        yield FoundPassage(doc_id, row, number, place, its_title, text, scores.has_term[number])


def without_duplicates(best_first: Iterable[FoundPassage]) -> Iterator[FoundPassage]:
    kept: list[FoundPassage] = []
    for passage in best_first:
        if not any(map(passage.repeats, kept)):
            kept.append(passage)
            yield passage


@cached(LRUCache(KEPT_PASSAGES, len), key=lambda text: (len(text), hash(text)), lock=threading.Lock())
def _places_in(text: str) -> list[Passage]:
    return passages_of(text)
