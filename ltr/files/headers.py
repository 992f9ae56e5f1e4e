"""Column names as people spell them."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from pathlib import Path

from ltr.errors import InputError

MAX_COLUMNS = 5000


def header_key(name: str) -> str:
    """The same for `Doc ID`, `docId` and `doc_id`."""
    return re.sub(r"[\s_.\-\ufeff]+", "", unicodedata.normalize("NFKC", name)).casefold()


def usable_names(names: Sequence[str]) -> list[str]:
    """Number the columns that have no name, or one that polars would take for a pattern."""
    return [f"column_{n}" if re.fullmatch(r"\*?|\^.*\$", name) else name for n, name in enumerate(names, 1)]


def match_headers(path: Path, found: Sequence[str], expect: Collection[str]) -> dict[str, str]:
    """The renaming that gives columns their expected names. An exact match is never displaced."""
    renaming: dict[str, str] = {}
    spare = {name: header_key(name) for name in found if name not in expect}
    for wanted in expect:
        alike = [] if wanted in found else [name for name, key in spare.items() if key == header_key(wanted)]
        if len(alike) > 1:
            raise InputError(f"{path}: both {alike[0]!r} and {alike[1]!r} could be {wanted!r}. Rename or remove one.")
        renaming.update(dict.fromkeys(alike, wanted))
    return renaming


def check_width(path: Path, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"{path} has more than {MAX_COLUMNS:,} columns. Give it one row or object for each record.")
