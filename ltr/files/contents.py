"""From a path to its bytes, unpacked, and from bytes to text."""

import gzip
import io
import zlib
from pathlib import Path

from charset_normalizer import from_bytes

from ltr.errors import InputError

MAX_BYTES = 2 * 2**30  # about 30 million rows of a click log
# Logs pack about 10 to 1. Far beyond that a small file would only fill the memory.
MAX_PACKING, ALWAYS_UNPACKED = 200, 256 * 2**20

ZIP = b"PK\x03\x04"
_UNSUPPORTED = {
    (b"\xd0\xcf\x11\xe0",): "is an old or password-protected workbook. Save it as xlsx with no password, or as CSV",
    (b"BZh91AY", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"\x1f\x8b"): "is packed in a way that is not supported. Unpack it",
}


def unpacked_limit(packed: int) -> int:
    return min(MAX_BYTES, max(ALWAYS_UNPACKED, MAX_PACKING * packed))


def is_parquet(data: bytes) -> bool:
    return data.startswith(b"PAR1\x15") or (data.startswith(b"PAR1") and data.endswith(b"PAR1"))


def is_binary(data: bytes) -> bool:
    return is_parquet(data) or data.startswith(ZIP)


def read_bytes(path: Path) -> bytes:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file inside it.")
    try:
        limit = MAX_BYTES
        data = path.read_bytes() if path.stat().st_size <= limit else None
        if data and data.startswith(b"\x1f\x8b"):
            limit = unpacked_limit(len(data))
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(limit + 1)
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise InputError(f"{path} is a gzip file that is cut short or damaged. Copy or export it again.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path and its permissions.") from None
    if data is None or len(data) > limit:
        raise InputError(f"{path} holds more than the limit of {limit >> 20:,} MiB. Split it into smaller files.")
    for signatures, advice in _UNSUPPORTED.items():
        if data.startswith(signatures):
            raise InputError(f"{path} {advice}.")
    return data


def decode(path: Path, data: bytes) -> str:
    matches = from_bytes(
        data,
        cp_isolation=["utf_8", "utf_16", "gb18030", "cp1252"],
        threshold=float("inf"),  # tables of codes and symbols look like noise, and are still text
        steps=32,  # the default sample can miss every accent in a mostly English file
        chunk_size=16_384,
        preemptive_behaviour=False,  # a charset named in a product's HTML says nothing about the file
    )
    match = min(matches, key=lambda match: "utf_8" not in match.could_be_from_charset, default=None)
    if match is None or (text := str(match)).count("\0") > len(text) / 20:
        raise InputError(f"{path} is not text in UTF-8, UTF-16, GBK or Windows-1252. Save it as CSV in UTF-8.")
    return text.replace("\0", "")
