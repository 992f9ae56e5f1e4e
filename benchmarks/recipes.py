"""The two usual ways to train LambdaMART on clicks, given ltr's own match and quality features and tree size."""

from collections.abc import Mapping
from dataclasses import replace

import lightgbm
import numpy as np
import polars as pl

from ltr.features.history import History
from ltr.features.matrix import FeatureMatrix, compute_features
from ltr.features.model.trees import LambdaMart, Stage
from ltr.ranking.cascade import Cascade
from ltr.runtime.progress import track
from ltr.training.learners.lambdamart import shared_parameters
from ltr.training.learners.tree_search import PRESETS

CLICK_AS_LABEL, POSITION = "Click as label", "LightGBM `position`"


def train_recipes(logs: Mapping[str, pl.DataFrame], untrained: Cascade) -> dict[tuple[str, str], Cascade]:
    """For each (log, recipe), with a row for each result shown."""
    pairs, features = _features(pl.concat(logs.values()), untrained)
    cascades = {}
    for name, log in logs.items():
        rows = log.filter(pl.col("clicked").any().over("search")).join(
            pairs, ["query", "doc_id"], maintain_order="left"
        )
        for recipe in (CLICK_AS_LABEL, POSITION):
            dataset = lightgbm.Dataset(
                features.values[rows["row"].to_numpy()],
                rows["clicked"].cast(pl.Int32).to_numpy(),
                group=np.unique_counts(rows["search"].to_numpy()).counts,
                position=rows["position"].to_numpy() if recipe == POSITION else None,
            )
            parameters = shared_parameters(features, seed=0) | PRESETS[-1].model_dump() | {"objective": "lambdarank"}
            scorer = LambdaMart(Stage(lightgbm.train(parameters, dataset).model_to_string(), features.names), History())
            cascades[name, recipe] = replace(untrained, trained=replace(untrained.trained, scorer=scorer))
    return cascades


def _features(shown: pl.DataFrame, cascade: Cascade) -> tuple[pl.DataFrame, FeatureMatrix]:
    pairs, blocks = [], []
    queries = shown.group_by("query").agg(pl.col("doc_id").unique().sort()).sort("query").rows()
    for query, ids in track(queries, "Features for the recipes"):
        candidates = cascade.retriever.gather(query, ids)
        matrix, known = compute_features(candidates, History()), [each for each in ids if each in candidates.indices]
        blocks.append(matrix.values[[candidates.indices[doc_id] for doc_id in known]])
        pairs += [(query, doc_id) for doc_id in known]
    numbered = pl.DataFrame(pairs, ["query", "doc_id"], orient="row").with_row_index("row")
    return numbered, replace(matrix, values=np.concatenate(blocks))
