"""The catalog's words as one caller may know them. A word that only hidden documents have is unknown."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace

from ltr.index.interface import Index, Scope
from ltr.text.analyzer import whole_term
from ltr.text.identifiers import Phrase

COMPLETIONS = 20


class VisibleWords:
    def __init__(
        self, index: Index, visible: Scope, most_hidden: Callable[[], int], open_fields: Collection[str]
    ) -> None:
        """Corrections come only from `open_fields`, whose values callers are shown anyway."""
        self._index = index
        self._visible = visible
        self._most_hidden = most_hidden
        self._open_fields = open_fields
        self._is_hidden: dict[str, bool] = {}

    def hidden_among(self, terms: Iterable[str]) -> frozenset[str]:
        """With one look-up for them all, and none for a term that more documents have than are hidden."""
        if not self._visible.hides_something:
            return frozenset()
        terms = set(terms)
        new = terms - self._is_hidden.keys()
        doubtful = [term for term in new if 0 < self._index.document_frequency(term) <= self._most_hidden()]
        counts = self.joint_frequencies([[term] for term in doubtful])
        self._is_hidden |= dict.fromkeys(new, False)
        self._is_hidden |= {term: not count for term, count in zip(doubtful, counts, strict=True)}
        return frozenset(term for term in terms if self._is_hidden[term])

    def document_frequency(self, term: str) -> int:
        return 0 if self.hidden_among([term]) else self._index.document_frequency(term)

    def joint_frequencies(self, groups: Sequence[Sequence[str]]) -> list[int]:
        return self._index.joint_frequencies(groups, self._visible)

    def phrase_frequency(self, phrase: Phrase, terms: Sequence[str]) -> int:
        return self._index.joint_frequencies([terms], replace(self._visible, required=(phrase,)))[0]

    def idf(self, term: str) -> float:
        return self._index.idf("" if self.hidden_among([term]) else term)

    def near_words(self, word: str, edits: int) -> list[str]:
        return self._open(self._index.near_words(word, edits))

    def completions(self, beginning: str) -> list[str]:
        words = self._open(self._index.completions(beginning))
        hidden = self.hidden_among(map(whole_term, words))
        return [word for word in words if whole_term(word) not in hidden][:COMPLETIONS]

    def _open(self, words: list[str]) -> list[str]:
        return [each for each in words if not self._index.fields_with(whole_term(each)).isdisjoint(self._open_fields)]
