"""Recognising a file by its content, and reading it in parts."""

import io
import math
import re
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

import polars as pl

from ltr.files.contents import (
    ZIP,
    decode,
    encoding_of,
    is_parquet,
    opened,
    read_bytes,
    read_start,
    require_unpacked_size,
    stream_lines,
)
from ltr.files.delimited import read_delimited
from ltr.files.feeds import feed_items, is_xml
from ltr.files.parquet import read_parquet
from ltr.files.qrels import layout_of, read_qrels
from ltr.files.records import columns_of, is_json_lines, read_json, read_json_lines
from ltr.files.workbooks import read_workbook

# Comments and code fences above JSON are not allowed, but should be reported as JSON's mistake and not as CSV's.
_JSON = re.compile(r'\s*(?:(?:#|//|```).*\n)*(\{\s*["\'}]|\[\s*([\[\]{"]|[\d.]+\s*[,\]]))')
_PEEKED_BYTES = 2**22


class Part(NamedTuple):
    frame: pl.DataFrame
    lines: Sequence[int]
    unit: str = "line"
    separator: str = ""
    sheet: str = ""


def read_parts(path: Path, expect: Collection[str], sheets: Sequence[str], rows: int) -> Iterator[Part]:
    """Parquet, and a large CSV or JSON Lines file, come in parts of about `rows`. Anything else is one part."""
    data, whole = read_start(path)
    if is_parquet(data):
        with opened(path) as file:
            source = io.BytesIO(data) if whole else _seekable(path, file)
            for frame, numbers in read_parquet(path, source, rows):
                yield Part(frame, numbers, "row")
    elif data.startswith(ZIP):
        found = read_workbook(path, data if whole else read_bytes(path), expect, sheets)
        for name, sheet in found.items():
            yield Part(sheet.frame, sheet.row_numbers, "row", sheet=name)
    elif whole:
        yield from _read_text(path, decode(path, data), expect)
    else:
        require_unpacked_size(path, streamed=True)
        encoding = encoding_of(path, data)
        start = data[:_PEEKED_BYTES].decode(encoding, "ignore")
        del data
        yield from _read_large_text(path, encoding, start, expect, rows)


def _seekable(path: Path, file: IO[bytes]) -> IO[bytes]:
    """A gzip file is unpacked into memory."""
    return file if isinstance(file, io.BufferedReader) else io.BytesIO(read_bytes(path))


def _read_large_text(path: Path, encoding: str, start: str, expect: Collection[str], rows: int) -> Iterator[Part]:
    open_lines = partial(stream_lines, path, encoding)
    if is_json_lines(start):
        for frame, lines in read_json_lines(path, open_lines(), rows):
            yield Part(frame, lines)
    elif _JSON.match(start) or is_xml(start) or layout_of(start):
        yield from _read_text(path, decode(path, read_bytes(path)), expect)
    else:
        for frame, lines, separator in read_delimited(path, open_lines, expect, rows):
            yield Part(frame, lines, separator=separator)


def _read_text(path: Path, text: str, expect: Collection[str]) -> Iterator[Part]:
    if _JSON.match(text):
        frame, lines = read_json(path, text, expect)
        yield Part(frame, range(1, frame.height + 1), "row") if lines is None else Part(frame, lines)
    elif is_xml(text):
        frame = columns_of(path, feed_items(path, text), "item", [])
        yield Part(frame, range(1, frame.height + 1), "item")
    elif layout := layout_of(text):
        yield Part(*read_qrels(path, text, layout))
    elif text and not text.isspace():
        data = text.encode()
        parts = read_delimited(path, lambda: io.TextIOWrapper(io.BytesIO(data), "utf-8", newline=""), expect, math.inf)
        for frame, lines, separator in parts:
            yield Part(frame, lines, separator=separator)
