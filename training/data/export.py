"""`ltr features`: the training table as a file, for other tools to read."""

from pathlib import Path

import polars as pl

from ltr.errors import InputError
from ltr.features.model.assembly import assemble, cascade_to_learn_on, live_model
from ltr.storage.atomic import staged_file
from ltr.training.data.dataset import load_dataset, require_events
from ltr.training.data.table import build_table
from ltr.training.labels.labels import make_labels
from ltr.training.learners.lambdamart import grades_of
from ltr.workspace import Workspace

LETOR_SUFFIXES = (".txt", ".letor", ".svm", ".svmlight", ".libsvm")


def export_features(workspace: Workspace, path: Path) -> tuple[int, tuple[str, ...]]:
    """Return the number of rows, and the features in their order."""
    if path.suffix.lower() not in (".parquet", *LETOR_SUFFIXES):
        raise InputError(f"{path}: end the name in .parquet or, for LETOR text, in {', '.join(LETOR_SUFFIXES)}.")
    serving = assemble(workspace)
    require_events(workspace)
    data = load_dataset(workspace, cascade_to_learn_on(workspace, serving), live_model(workspace, serving))
    table = build_table(data)
    if (table.rows["source"] == "generated").all():
        raise InputError("No click or relevant grade is on a document of the index, so there is no training table.")
    moments = pl.Series([history.until for history in data.searches.histories], dtype=pl.Datetime("us", "UTC"))
    rows = table.rows.select(
        "group",
        "query",
        "doc_id",
        source="source",
        as_of=moments.gather(table.rows["period"]),
        label=grades_of(make_labels(table, data.searches.shown, data.splits, workspace.settings.worth).gains),
    )
    names = table.features.names
    frame = rows.hstack(pl.from_numpy(table.features.values, list(names), orient="row"))
    with staged_file(path) as staging:
        if path.suffix.lower() == ".parquet":
            frame.write_parquet(staging)
        else:
            _letor_lines(frame, names).write_csv(staging, include_header=False, quote_style="never")
    return frame.height, names


def _letor_lines(frame: pl.DataFrame, names: tuple[str, ...]) -> pl.DataFrame:
    """`label qid:N 1:value ... # doc_id query`. An unknown value is left out, as the format has no NaN."""
    values = (pl.format(f"{number}:{{}}", pl.col(name).fill_nan(None)) for number, name in enumerate(names, start=1))
    comment = pl.format("# {} {}", "doc_id", "query").str.replace_all(r"\s+", " ")
    qid = pl.format("qid:{}", pl.col("group") + 1)
    return frame.select(pl.concat_str("label", qid, *values, comment, separator=" ", ignore_nulls=True))
