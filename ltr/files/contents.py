"""From a path to its bytes, unpacked, and from bytes to text."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

from charset_normalizer import CharsetMatch, from_bytes

from ltr.errors import InputError

WHOLE_BYTES = 64 * 2**20  # a larger file is streamed, where its format allows
MAX_BYTES = 2 * 2**30  # where it does not
# Logs pack about 10 to 1. Far beyond that a small file would only fill the memory.
MAX_PACKING = 200
ALWAYS_UNPACKED = 256 * 2**20

GZIP = b"\x1f\x8b"
ZIP = b"PK\x03\x04"
_UTF_16_MARKS = (b"\xff\xfe", b"\xfe\xff")
_MAX_NUL_SHARE = 0.05  # with more, the file is not text
_LATIN_WORD = re.compile("[A-Za-z][ß-ÿ]{2}[a-z]")  # the two letters in "Größe" are also a rare Chinese character
_UNSUPPORTED = {
    (b"\xd0\xcf\x11\xe0",): "is an old or password-protected workbook. Save it as xlsx with no password, or as CSV",
    (b"BZh91AY", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", GZIP): "is packed in a way that is not supported. Unpack it",
}


def unpacked_limit(packed: int, *, streamed: bool = False) -> int:
    limit = max(ALWAYS_UNPACKED, MAX_PACKING * packed)
    return limit if streamed else min(limit, MAX_BYTES)


def is_parquet(data: bytes) -> bool:
    return data.startswith(b"PAR1\x15") or (data.startswith(b"PAR1") and data.endswith(b"PAR1"))


def is_binary(data: bytes) -> bool:
    return is_parquet(data) or data.startswith(ZIP)


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file inside it.")
    try:
        with path.open("rb") as file:
            yield gzip.GzipFile(fileobj=file) if file.peek(2).startswith(GZIP) else file  # type: ignore[misc]
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise InputError(f"{path} is a gzip file that is cut short or damaged. Copy or export it again.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path and its permissions.") from None


def read_start(path: Path) -> tuple[bytes, bool]:
    """The file's first bytes, and whether they are all of it."""
    with opened(path) as file:
        data = file.read(WHOLE_BYTES + 1)
    for signatures, advice in _UNSUPPORTED.items():
        if data.startswith(signatures):
            raise InputError(f"{path} {advice}.")
    return data[:WHOLE_BYTES], len(data) <= WHOLE_BYTES


def read_bytes(path: Path) -> bytes:
    require_unpacked_size(path, streamed=False)
    with opened(path) as file:
        return file.read()


def require_unpacked_size(path: Path, *, streamed: bool) -> None:
    """Before any row is parsed, which takes far more time and memory than unpacking does."""
    limit = unpacked_limit(path.stat().st_size, streamed=streamed)
    with opened(path) as file:
        file.seek(limit)
        if file.read(1):
            raise too_large(path, limit)


def decode(path: Path, data: bytes) -> str:
    return str(_best_reading(path, data)).replace("\0", "")


def encoding_of(path: Path, start: bytes) -> str:
    """Of a file too large to decode at once. `start` is cut at a line's end, so as not to cut a character."""
    end = start.rfind(b"\n") + 1
    if start.startswith(_UTF_16_MARKS):
        end -= end % 2
    match = _best_reading(path, start[:end] or start)
    return "utf_8_sig" if "utf_8" in match.could_be_from_charset else match.encoding


def stream_lines(path: Path, encoding: str) -> Iterator[str]:
    with opened(path) as file, io.TextIOWrapper(file, encoding, newline="") as text:
        try:
            for line in iter(partial(text.readline, WHOLE_BYTES), ""):
                if len(line) == WHOLE_BYTES:
                    raise InputError(f"{path} has a line of over {WHOLE_BYTES >> 20} MiB. Put each record on its own.")
                yield line.replace("\0", "")
        except UnicodeError:
            raise InputError(f"{path} starts in {encoding}, but does not go on so. Save it as UTF-8.") from None


def _best_reading(path: Path, data: bytes) -> CharsetMatch:
    matches = from_bytes(
        data,
        cp_isolation=["utf_8", "utf_16", "gb18030", "gb2312", "cp1252"],
        threshold=float("inf"),  # tables of codes and symbols look like noise, and are still text
        steps=32,  # the default sample can miss every accent in a mostly English file
        chunk_size=16_384,
        preemptive_behaviour=False,  # a charset named in a product's HTML says nothing about the file
    )
    # GB 2312 is GBK's everyday part. It only shows that a file may be Chinese, since it reads two marks differently.
    readings = [match for match in matches if match.could_be_from_charset != ["gb2312"]]
    match = min(readings, key=lambda match: "utf_8" not in match.could_be_from_charset, default=None)
    text = "" if match is None else str(match)
    if match is None or text.count("\0") > len(text) * _MAX_NUL_SHARE:
        raise InputError(f"{path} is not text in UTF-8, UTF-16, GBK or Windows-1252. Save it as CSV in UTF-8.")
    may_be_chinese = any("gb2312" in each.could_be_from_charset for each in matches)
    if match.could_be_from_charset == ["cp1252"] and may_be_chinese and not _LATIN_WORD.search(text):
        raise InputError(f"{path} has too few non-ASCII characters to tell GBK from Windows-1252. Save it as UTF-8.")
    return match


def too_large(path: Path, limit: int) -> InputError:
    return InputError(f"{path} holds more than the limit of {limit >> 20:,} MiB. Split it into smaller files.")
