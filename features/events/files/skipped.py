"""What became of each row of a file. None is dropped without being counted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import polars as pl

from ltr.errors import InputError
from ltr.files.tables import Table
from ltr.storage import staged_file

CLICKS_ONLY = (
    "Ranking is learnt by comparing clicked results with those passed over, so ltr needs a record of every result "
    "shown: in the same file, with clicked 0 or 1, or in a file of searches ingested with this one."
)
HARMLESS = ("unlabelled", "other_action", "no_results")  # they never count against a file
_UNJOINED = {
    "unknown_search": "no search with this search_id is in these files or in the log, at about this time",
    "ambiguous_search": "several searches have this search_id, and the row has no timestamp to choose by",
    "not_shown": "there is no record that its search showed this document",
}


@dataclass(frozen=True)
class Skipped:
    table: Table
    reasons: pl.Series  # for each row; null if it was used

    @classmethod
    def of(cls, table: Table, faults: Mapping[str, pl.Series]) -> Self:
        """Each row's first fault. A reason ends with the name of the column at fault, where there is one."""
        first = pl.coalesce(pl.when(has).then(pl.lit(why)) for why, has in faults.items())
        return cls(table, pl.select(reason=first).to_series())

    def also(self, rows: pl.DataFrame) -> "Skipped":
        """`rows` has `row` and `reason`."""
        return Skipped(self.table, self.reasons.clone().scatter(rows["row"], rows["reason"])) if rows.height else self

    @property
    def counts(self) -> dict[str, int]:
        return dict(self.reasons.drop_nulls().value_counts().sort("count", "reason", descending=[True, False]).rows())

    def first(self, reason: str) -> str:
        return self.table.where(self.reasons.index_of(reason) or 0)

    def require_mostly_good(self) -> None:
        counts = {why: count for why, count in self.counts.items() if why not in HARMLESS}
        if (bad := sum(counts.values())) <= self.reasons.null_count():
            return
        commonest = next(iter(counts))
        if commonest in _UNJOINED:
            cause, fix = _UNJOINED[commonest], CLICKS_ONLY
        else:
            column = commonest.partition("_")[2]
            value = self.table.text(column)[self.reasons.index_of(commonest) or 0]
            cause = f"{column} is {repr(value[:80]) if value else 'blank'}"
            fix = f"Correct the {column} column and try again."
        raise InputError(
            f"{self.first(commonest)}: {cause}. {bad:,} of {len(self.reasons):,} rows cannot be used "
            f"({', '.join(f'{why}: {n:,}' for why, n in counts.items())}), so nothing was added. {fix}"
        )


def write_skipped(path: Path, files: Sequence[Skipped]) -> None:
    """A CSV file of each skipped row's reason, place and cells. No cell can start a spreadsheet's formula."""
    frames = [pl.DataFrame(schema=dict.fromkeys(["reason", "place", "row"], pl.String))]
    for each in files:
        rows = each.reasons.is_not_null().arg_true()
        places = pl.Series([each.table.where(row) for row in rows], dtype=pl.String).str.replace(r"^[=+\-@]", "./$0")
        cells = each.table.frame[rows].to_struct().struct.json_encode()
        frames.append(pl.DataFrame({"reason": each.reasons[rows], "place": places, "row": cells}))
    with staged_file(path) as staging:
        pl.concat(frames).write_csv(staging, include_bom=True)
