"""Keywords such as `Clothing > Shirts`, which name a place in a tree of categories."""

import re
from collections.abc import Iterable

MOST_LEVELS = 10
_STEP = re.compile(r"(?<=[^\s>=-]) ?> ?(?=[^\s>=])")


def ancestors_of(value: str) -> list[str]:
    """From the root down. Each is spelt as the value begins."""
    if ">" not in value or "<" in value:
        return []
    return [value[: step.start()] for step in _STEP.finditer(value)][:MOST_LEVELS]


def with_ancestors(values: Iterable[str]) -> list[str]:
    """A document in a category is in those above it too."""
    return list(dict.fromkeys(each for value in values for each in (*ancestors_of(value), value)))
