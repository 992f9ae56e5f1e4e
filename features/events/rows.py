"""What the readers of event files return, and the rules they share. No row is dropped without being counted."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import polars as pl

from ltr.errors import InputError
from ltr.files.tables import Table


@dataclass(frozen=True)
class ReadRows:
    rows: pl.DataFrame  # IMPRESSIONS or JUDGMENTS
    skipped: pl.DataFrame  # line, reason

    @property
    def skipped_counts(self) -> dict[str, int]:
        return dict(self.skipped["reason"].value_counts().sort("count", "reason", descending=[True, False]).iter_rows())


def require_columns(table: Table, needed: Sequence[str], kind: str, advice: str = "") -> None:
    if missing := [column for column in needed if column not in table.frame.columns]:
        raise InputError(
            f"{table.path} has no column {', '.join(missing)}. It has {', '.join(table.frame.columns)}; "
            f"{kind} needs {', '.join(needed)}. {advice or 'Rename or add the columns.'}"
        )


def sift(table: Table, rows: pl.DataFrame, faults: dict[str, pl.Series], harmless: Collection[str] = ()) -> ReadRows:
    """Set each row aside for the first fault it has, and refuse a file that is mostly faults.

    A reason ends with the name of the column at fault, unless it is harmless.
    """
    reasons = pl.select(reason=pl.coalesce(pl.when(has).then(pl.lit(why)) for why, has in faults.items())).to_series()
    good, bad = reasons.is_null(), ~reasons.is_in(list(harmless))
    read = ReadRows(rows.filter(good), pl.DataFrame([table.lines, reasons]).filter(~good))
    if bad.sum() > good.sum():
        counts = {why: count for why, count in read.skipped_counts.items() if why not in harmless}
        commonest = next(iter(counts))
        row, column = reasons.index_of(commonest) or 0, commonest.partition("_")[2]
        value = table.text(column)[row]
        raise InputError(
            f"{table.where(row)}: {column} is {repr(value[:80]) if value else 'blank'}. {bad.sum():,} of "
            f"{rows.height:,} rows cannot be used ({', '.join(f'{why}: {n:,}' for why, n in counts.items())}), "
            f"so nothing was added. Correct the {column} column and try again."
        )
    return read
