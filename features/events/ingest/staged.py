"""A file that has been read onto the disk in parts, and is not in the event log yet."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from ltr.features.events.ingest.formats.clicks import ClickFile


@dataclass
class StagedFile:
    name: str
    found: ClickFile
    parts: list[Path] = field(default_factory=list)
    rows: int = 0
    has_click_only: bool = False  # known once it is stored


def scan_staged(files: Sequence[StagedFile]) -> pl.LazyFrame:
    return pl.scan_parquet([part for file in files for part in file.parts], glob=False)
