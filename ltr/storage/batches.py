"""Tables on disk. The event log's are written whole, with their format and a few notes in the footer."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

import polars as pl
from filelock import FileLock

from ltr.errors import DamagedError
from ltr.storage.atomic import staged_file

FORMAT = "2"
READABLE_FORMATS = ("1", FORMAT)
PART_ROWS = 1_000_000


def batch_lock(events: Path) -> FileLock:
    """Held by whoever adds, moves or rewrites a batch of ingested events."""
    events.mkdir(parents=True, exist_ok=True)
    return FileLock(events / "ingest.lock", is_singleton=True)


def read_batch(path: Path, where: pl.Expr | bool = True, columns: Sequence[str] = ()) -> pl.DataFrame:
    batch_notes(path)
    with _readable(path):
        return pl.scan_parquet(path, glob=False).filter(where).select(columns or pl.all()).collect()


def batch_parts(path: Path, where: pl.Expr | bool = True, columns: Sequence[str] = ()) -> Iterator[pl.DataFrame]:
    for start in range(0, batch_rows(path), PART_ROWS):
        with _readable(path):
            yield (
                pl.scan_parquet(path, glob=False)
                .slice(start, PART_ROWS)
                .filter(where)
                .select(columns or pl.all())
                .collect()
            )


def batch_rows(path: Path) -> int:
    batch_notes(path)
    with _readable(path):
        return int(pl.scan_parquet(path, glob=False).select(pl.len()).collect().item())


def batch_notes(path: Path) -> dict[str, str]:
    with _readable(path):
        metadata = pl.read_parquet_metadata(path)
    version = metadata.get("ltr.format")
    if version not in READABLE_FORMATS:
        raise DamagedError(f"{path} has format {version}, which this ltr cannot read. Upgrade ltr.")
    return {name.removeprefix("ltr."): value for name, value in metadata.items() if name.startswith("ltr.")}


def write_batch(path: Path, rows: pl.DataFrame | pl.LazyFrame, **notes: str) -> None:
    """A batch that is rewritten with its own notes keeps its format, as it keeps its columns."""
    notes.setdefault("format", FORMAT)
    with staged_file(path) as staging:
        write_parquet(staging, rows, {f"ltr.{name}": text for name, text in notes.items()})


def write_parquet(path: Path, rows: pl.DataFrame | pl.LazyFrame, metadata: dict[str, str] | None = None) -> None:
    """Through memory, so that a full disk is an OSError like any other."""
    buffer = BytesIO()
    rows.lazy().sink_parquet(buffer, metadata=metadata)
    path.write_bytes(buffer.getbuffer())


def digest(rows: pl.DataFrame) -> str:
    """Names a table's content, in the order given."""
    content = hashlib.sha256()
    for chunk in rows.iter_slices(100_000):
        content.update(chunk.write_ndjson().encode())
    return content.hexdigest()[:12]


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, OSError) as error:
        raise DamagedError(
            f"{path} is damaged ({error}). Restore it, or move it away, run `ltr accept-loss` and ingest its source."
        ) from None
