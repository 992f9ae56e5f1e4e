"""What became of each row of a file. None is dropped without being counted."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from ltr.errors import InputError
from ltr.features.events.request_fields import FILTERS_EXAMPLE
from ltr.files.tables import Table
from ltr.storage.atomic import staged_file

AS_CLICK_ONLY = (
    "If you have no record of what was shown, a file with timestamp, query and doc_id can be read as a click-only "
    "log: give --column search_id=ignored, or map your own name for it to ignored."
)
# These never count against a file.
HARMLESS = ("unlabelled", "other_action", "no_results", "no_search", "not_clicked", "no_item", "list_changed")
_UNJOINED = {
    "unknown_search": "no search with this search_id is in these files or in the log, at about this time",
    "ambiguous_search": "several searches have this search_id, and the row has no timestamp to choose by",
    "not_shown": "there is no record that its search showed this document",
}

Listener = Callable[[pl.Series, pl.Series, pl.DataFrame], None]  # takes skipped rows' reasons, locations and cells


@dataclass
class Skipped:
    listener: Listener | None = None
    rows: int = 0  # all that were read
    counts: Counter[str] = field(default_factory=Counter)
    first: dict[str, str] = field(default_factory=dict)  # where each reason first applied
    values: dict[str, str | None] = field(default_factory=dict)  # what was at fault there

    @property
    def used(self) -> int:
        return self.rows - self.counts.total()

    def usable_rows(self, table: Table, faults: Mapping[str, pl.Series]) -> pl.Series:
        """Count each row's first fault, and return which rows have none. A reason ends with the column at fault."""
        reasons = pl.select(pl.coalesce(pl.when(has).then(pl.lit(why)) for why, has in faults.items())).to_series()
        self.rows += len(reasons)
        bad = table.filter(reasons.is_not_null())
        if bad.frame.height:
            self.add(reasons.drop_nulls(), bad.locations(), bad.frame)
        return reasons.is_null()

    def add(self, reasons: pl.Series, locations: pl.Series, cells: pl.DataFrame) -> None:
        self.counts.update(dict(reasons.value_counts(sort=True).rows()))
        for row in reasons.arg_unique():
            reason = reasons[row]
            self.first.setdefault(reason, locations[row])
            column = reason.partition("_")[2]
            value = cells[column][row] if column in cells.columns else None
            self.values.setdefault(reason, None if value is None else str(value))
        if self.listener:
            self.listener(reasons, locations, cells)

    def require_mostly_good(self) -> None:
        counts = {why: count for why, count in self.counts.most_common() if why not in HARMLESS}
        bad = sum(counts.values())
        if bad <= self.used:
            return
        commonest = next(iter(counts))
        if commonest in _UNJOINED:
            cause = _UNJOINED[commonest]
            fix = f"Ingest the file of searches, with every result shown, together with this one. {AS_CLICK_ONLY}"
        else:
            column = commonest.partition("_")[2]
            value = self.values[commonest]
            cause = f"{column} is {repr(value[:80]) if value else 'blank'}"
            fix = f"Correct the {column} column and try again."
            if column == "filters":
                fix = f"Write filters as /search takes them, such as {FILTERS_EXAMPLE}, or rename that column."
        raise InputError(
            f"{self.first[commonest]}: {cause}. {bad:,} of {self.rows:,} rows cannot be used "
            f"({', '.join(f'{why}: {n:,}' for why, n in counts.items())}), so nothing was added. {fix}"
        )


@contextmanager
def writing_skipped(path: Path | None) -> Iterator[Listener | None]:
    """To a CSV file, which is kept even if the ingest is refused. No cell can start a spreadsheet's formula."""
    if path is None:
        yield None
        return
    refusal = None
    with staged_file(path) as staging, staging.open("w", encoding="utf-8-sig", newline="") as file:

        def write(reasons: pl.Series, locations: pl.Series, cells: pl.DataFrame) -> None:
            rows = {
                "reason": reasons,
                "place": locations.str.replace(r"^[=+\-@]", "./$0"),
                "row": cells.to_struct().struct.json_encode(),
            }
            file.write(pl.DataFrame(rows).write_csv(include_header=False))

        file.write("reason,place,row\n")
        try:
            yield write
        except InputError as error:
            refusal = error
    if refusal:
        raise refusal
