"""The click model on real clicks with positions: `python -m benchmarks.position_bias`.

These logs have no text, so there are no features, and only the clicks and the old order can tell them apart.
"""

from pathlib import Path
from statistics import fmean

import numpy as np
import polars as pl
import typer

from benchmarks.workspaces import Data
from ltr.features.matrix import FeatureMatrix
from ltr.measures.metrics import ndcg
from ltr.runtime.arrays import Floats
from ltr.settings import WorthSettings
from ltr.training.data.splits import Splits
from ltr.training.data.table import TrainingTable
from ltr.training.labels.click_model import CORRECTIONS, Correction, with_slots
from ltr.training.labels.labels import Labels, make_labels

LOGS = ("trec-session", "yandex")


def main(data: Data) -> None:
    logs = {name: read_log(data / "web-clicks" / f"{name}.csv.gz") for name in LOGS}
    chosen = {name: labels_of(log, None) for name, log in logs.items()}
    graded = logs["trec-session"]
    grades = pl.read_csv(data / "web-clicks" / "trec-session-judgments.csv.gz").rename({"query": "key"})
    pairs = pairs_of(graded)

    print(f"| Order by | nDCG@10 on trec-session | {' | '.join(f'Log-likelihood, {name}' for name in LOGS)} |")
    print("|---|---|---|---|")
    print(f"| The position shown | {order_ndcg(pairs, -pairs['position'].to_numpy(), grades):.4f} | | |")
    print(f"| Plain click rate | {order_ndcg(pairs, pairs['rate'].to_numpy(), grades):.4f} | | |")
    for correction in CORRECTIONS:
        score = order_ndcg(pairs, labels_of(graded, correction).gains, grades)
        fits = [f"{(chosen[name].likelihoods or {})[correction]:.4f}" for name in LOGS]
        print(f"| Labels with `{correction}` | {score:.4f} | {' | '.join(fits)} |")
    names = [labels.click_model.correction for labels in chosen.values() if labels.click_model]
    print(f"| ltr's labels | {order_ndcg(pairs, chosen['trec-session'].gains, grades):.4f} | {' | '.join(names)} |")


def read_log(path: Path) -> pl.DataFrame:
    log = pl.read_csv(path, schema_overrides={"query": pl.String, "doc_id": pl.String})
    log = log.with_columns(
        key="query",
        scoped_key="query",
        search=pl.struct("split", "search_id").rle_id(),
        clicked=pl.col("clicked") == 1,
        dwell_seconds=pl.lit(None, pl.Float64),
        value=pl.lit(None, pl.Float64),
        **dict.fromkeys(["period", "stretch", "doc_version"], 0),
        **dict.fromkeys(["carted", "converted", "click_only"], False),
    )
    return with_slots(log)


def pairs_of(log: pl.DataFrame) -> pl.DataFrame:
    return log.group_by("key", "doc_id").agg(pl.mean("position"), rate=pl.mean("clicked")).sort("key", "doc_id")


def labels_of(log: pl.DataFrame, correction: Correction | None) -> Labels:
    rows = pairs_of(log).select("key", "doc_id").with_row_index("row")
    rows = rows.with_columns(scoped_key="key", source=pl.lit("clicks"), period=0, stretch=0, doc_version=0, grade=0.0)
    coin = np.random.default_rng(0).integers(2, size=(rows.height, 1))  # LightGBM refuses a table of constants
    features = FeatureMatrix(("coin",), (0,), coin.astype(np.float32))
    return make_labels(TrainingTable(rows, features), log, Splits(), WorthSettings(), correction)


def order_ndcg(pairs: pl.DataFrame, scores: Floats, grades: pl.DataFrame) -> float:
    """Over the graded results of each query whose grades differ. Ties go by the position shown."""
    scored = pairs.with_columns(score=scores).join(grades, ["key", "doc_id"])
    ordered = scored.sort("score", "position", "doc_id", descending=[True, False, False])
    queries = ordered.group_by("key").agg("doc_id", "grade").drop("key").iter_rows()
    return fmean(
        ndcg(ids, {doc_id: max(grade, 0) for doc_id, grade in zip(ids, its_grades, strict=True)})
        for ids, its_grades in queries
        if max(its_grades) > max(min(its_grades), 0)
    )


if __name__ == "__main__":
    typer.run(main)
