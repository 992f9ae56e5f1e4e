"""The user's synonyms."""

from collections.abc import Iterator

from ltr.settings import QuerySettings
from ltr.text.analyzer import phrase_of


class Synonyms:
    def __init__(self, settings: QuerySettings) -> None:
        self._others: dict[tuple[str, ...], list[str]] = {}
        for group in settings.synonyms:
            for member in group:
                self._others.setdefault(phrase_of(member), []).extend(other for other in group if other != member)
        for typed, others in settings.also_finds.items():
            self._others.setdefault(phrase_of(typed), []).extend(others)
        self._longest = max(map(len, self._others), default=0)
        self.terms = {term for phrase in self._others for term in phrase}

    def within(self, sequence: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
        """Each run of the terms that has a synonym, with that synonym."""
        for start in range(len(sequence)):
            for end in range(start + 1, min(start + self._longest, len(sequence)) + 1):
                for synonym in self._others.get(sequence[start:end], ()):
                    yield sequence[start:end], synonym
