"""A document as the analyzer and the neural models read it."""

from collections.abc import Iterator

import polars as pl

from ltr.index.signature import Signature
from ltr.settings import Role
from ltr.text.folding import simplify
from ltr.text.passages import Passage, without_heading_marks

EMBEDDED_LIST_VALUES = 5  # the lead actors say what a film is; the fortieth does not
READ_CHARACTERS = 2000  # of a passage; more than the usual models read
LEAD_CHARACTERS = 80  # of each heading above it
_BODY_ROLES: tuple[Role, ...] = ("date", "keyword", "text")


def field_values(documents: pl.DataFrame, signature: Signature, field: str) -> pl.Series:
    """A searched column as lists of texts."""
    role = signature.columns[field]
    if role == "keyword":
        return documents[field]
    text = pl.col(field).dt.year().cast(pl.String) if role == "date" else pl.col(field)
    return documents.select(pl.concat_list(text).list.drop_nulls()).to_series()


def titles_and_bodies(documents: pl.DataFrame, signature: Signature) -> Iterator[tuple[str, str]]:
    """The title, then the short facts, then the prose."""
    columns = [column for role in _BODY_ROLES for column in sorted(signature.searched(role))]
    cells = [field_values(documents, signature, field).to_list() for field in columns]
    titles = documents[signature.title] if signature.title else [None] * documents.height
    for title, *row in zip(titles, *cells, strict=True):
        body = ". ".join(", ".join(values[:EMBEDDED_LIST_VALUES]) for values in row if values)
        yield simplify(title or ""), simplify(body)


def passage_text(title: str, text: str, passage: Passage) -> str:
    """Led by the title and the headings above it, which say what it is about."""
    own = without_heading_marks(text[passage.start : min(passage.end, passage.start + READ_CHARACTERS)])
    above = [each for each in dict.fromkeys([title, *passage.headings]) if each and each not in own]
    return simplify(whole_text(" > ".join(each[:LEAD_CHARACTERS] for each in above), own))


def whole_text(title: str, body: str) -> str:
    return ". ".join(filter(None, [title, body]))
