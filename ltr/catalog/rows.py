"""A catalog as it was read, with a row for each document."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ltr.files.tables import Table
from ltr.settings import Role


@dataclass(frozen=True)
class CatalogRows:
    """The rest is what its format settles, and `ltr init` need not guess."""

    tables: Iterator[Table]
    id_column: str | None = None
    roles: Mapping[str, Role] = field(default_factory=dict)
    options: Collection[str] = ()  # the columns that a shopper chooses from, such as Size
    unwanted: Collection[str] = ()  # columns that ltr.toml may name, though `ltr init` does not
    unpublished: Collection[str] = ()  # the ids that were left out
    sources: Mapping[str, str] = field(default_factory=dict)  # a shop's columns that went into them, by ltr's names
    notes: Sequence[str] = ()  # on all that was left out
