"""Which of a folder's files are documents, and the catalog that they make."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

import polars as pl

from ltr.catalog.manuals.article import Article, Cell
from ltr.catalog.manuals.from_html import read_html
from ltr.catalog.manuals.from_markdown import read_markdown, read_text
from ltr.catalog.manuals.from_rst import read_rst
from ltr.catalog.rows import CatalogRows
from ltr.errors import InputError
from ltr.files.contents import decode, opened, read_bytes
from ltr.files.folders import files_in
from ltr.files.tables import Table
from ltr.runtime.progress import track
from ltr.settings import SETTINGS_FILE, Role
from ltr.storage.inventory import STATE_FOLDER

PATH = "path"
TEXT = "text"
MAX_FILE_BYTES = 20 * 2**20
NAMED = 3  # of each kind of file that is left out

_READERS: dict[str, Callable[[str], Article]] = {
    **dict.fromkeys([".md", ".markdown", ".mdx"], read_markdown),
    **dict.fromkeys([".html", ".htm", ".xhtml"], read_html),
    ".rst": read_rst,
    ".txt": read_text,
}
_TABLES = {".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".ndjson", ".parquet", ".gz", ".xml", ""}
# What site generators keep beside the pages: copies of them, templates and drafts.
_BYPRODUCTS = {"_build", "_site", "_sources", "_modules", "_static", "_templates", "_layouts", "_includes", "_drafts"}
_UNLISTED = {STATE_FOLDER, SETTINGS_FILE, "node_modules", "__pycache__", "__MACOSX"}
_PEEKED_BYTES = 2**16
_LINKS = ("link", "url", "permalink")
_URL_ESCAPES = str.maketrans({character: quote(character) for character in " %#?"})  # other letters stay readable
_ROLES: dict[str, Role] = {
    "title": "title",
    TEXT: "text",
    "link": "stored",
    "section": "keyword",
    **dict.fromkeys(["group", "groups", "role", "roles", "access", "acl", "audience"], "private"),
}
_FOR_THE_SITE = {"layout", "template", "slug", "weight", "sidebar_position", "nav_order", "toc", "draft", "published"}


@dataclass
class _Listing:
    documents: list[Path] = field(default_factory=list)
    left_out: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # names, by the reason


def is_a_page(file: Path) -> bool:
    """A table may be saved as .txt too."""
    suffix = file.suffix.lower()
    return suffix in _READERS and not (suffix == ".txt" and file.is_file() and _is_a_table(file))


def holds_documents(path: Path) -> bool:
    """A folder of tables may have a page or two beside them. One .txt file alone is taken for a table."""
    if not path.is_dir():
        return path.suffix.lower() in _READERS.keys() - {".txt"}
    prose = list(filter(is_a_page, _list(path).documents))
    tables = [each for each in files_in(path) if each.suffix.lower() in _TABLES]
    return len([each for each in prose if not tables or each.stem.lower() not in ("readme", "license")]) > len(tables)


def read_folder(path: Path, expect: Collection[str] = ()) -> CatalogRows:
    """A column of `expect` that no file has any longer is blank."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Check catalog.path in ltr.toml.")
    root = path if path.is_dir() else path.parent
    listing = _list(path) if path.is_dir() else _Listing([path])
    rows = []
    files = []
    for file in track(listing.documents, "Reading"):
        name = file.relative_to(root).as_posix()
        article = _read(file)
        if _is_a_draft(article):
            listing.left_out["drafts"].append(name)
        elif _is_empty(article, file):
            listing.left_out["files with no text, or only navigation"].append(name)
        else:
            rows.append(_row(name, article))
            files.append(str(file))
    if not rows:
        raise InputError(f"{path} has no Markdown, HTML, reStructuredText or text file with anything in it.")
    names = dict.fromkeys([*(name for row in rows for name in row), *expect])
    frame = pl.DataFrame([_column(name, [row.get(name) for row in rows]) for name in names])
    lines = pl.repeat(1, len(rows), eager=True)
    return CatalogRows(
        iter([Table(path, frame, lines, parts=pl.Series(files), is_plain=True)]),
        id_column=PATH,
        roles=_ROLES,
        unwanted=_FOR_THE_SITE,
        notes=[_note(reason, names) for reason, names in listing.left_out.items()],
    )


def _list(root: Path) -> _Listing:
    listing = _Listing()
    for file in _walk(root, listing):
        if file.suffix.lower() in _READERS and file.is_file():
            listing.documents.append(file)
        else:
            kind = f"{file.suffix.lower()} files" if file.suffix else "files with no extension"
            listing.left_out[kind].append(file.relative_to(root).as_posix())
    return listing


def _walk(root: Path, listing: _Listing) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}. Check its permissions.")

    for folder, inner, files in os.walk(root, onerror=refuse):
        entered = []
        for each in (Path(folder, name) for name in sorted(filter(_is_listed, inner))):
            if each.name in _BYPRODUCTS or each.is_symlink() or (each / "pyvenv.cfg").exists():
                listing.left_out["generated or linked folders"].append(each.relative_to(root).as_posix())
            else:
                entered.append(each.name)
        inner[:] = entered
        yield from (Path(folder, name) for name in sorted(filter(_is_listed, files)))


def _is_listed(name: str) -> bool:
    return not name.startswith((".", "~$")) and name not in _UNLISTED


def _is_a_table(file: Path) -> bool:
    with opened(file) as lines:
        header = lines.readline(_PEEKED_BYTES)
        row = lines.readline(_PEEKED_BYTES)
    is_delimited = any(header.count(mark) and row.count(mark) >= header.count(mark) for mark in (b"\t", b",", b";"))
    return header.startswith(b"{") or (is_delimited and b", " not in header)


def _read(file: Path) -> Article:
    if file.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{file} is larger than {MAX_FILE_BYTES >> 20} MiB. Split it, or move it out of the folder.")
    data = read_bytes(file)
    source = decode(file, data).replace("\r\n", "\n").replace("\r", "\n") if data else ""
    try:
        return _READERS[file.suffix.lower()](source)
    except (InputError, RecursionError) as error:
        cause = error if isinstance(error, InputError) else "it is nested too deeply"
        raise InputError(f"{file}: {cause}. Mend it, or move it out of the folder.") from None


def _is_a_draft(article: Article) -> bool:
    draft, published = (str(article.fields.get(name, "")).lower() for name in ("draft", "published"))
    return draft in ("true", "yes") or published in ("false", "no")


def _is_empty(article: Article, file: Path) -> bool:
    """A web page that was all menus has only its headings left."""
    if _READERS[file.suffix.lower()] is read_html:
        return all(line.startswith("#") for line in article.text.split("\n") if line)
    return not article.text


def _row(name: str, article: Article) -> dict[str, Cell]:
    fields = article.fields
    row: dict[str, Cell] = {
        PATH: name,
        "title": fields.get("title") or article.title or Path(name).stem.replace("-", " ").replace("_", " "),
        TEXT: article.text,
        "link": next(filter(None, map(fields.get, _LINKS)), name.translate(_URL_ESCAPES)),
    }
    if folders := name.split("/")[:-1]:
        row["section"] = " > ".join(folders)
    for key, cell in fields.items():
        if key not in ("title", *_LINKS):
            row[f"front matter {key}" if key in (PATH, TEXT) else key] = cell
    return row


def _column(name: str, cells: list[Cell | None]) -> pl.Series:
    if not any(isinstance(cell, list) for cell in cells):
        return pl.Series(name, cells, pl.String)
    # One page's `tags: a, b` is another's `tags: [a, b]`.
    lists = [[item.strip() for item in cell.split(",")] if isinstance(cell, str) else cell for cell in cells]
    return pl.Series(name, lists, pl.List(pl.String))


def _note(reason: str, names: list[str]) -> str:
    more = f" and {len(names) - NAMED:,} more" if len(names) > NAMED else ""
    return f"left out {reason} ({len(names):,}): {', '.join(names[:NAMED])}{more}"
