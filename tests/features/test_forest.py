import lightgbm
import numpy as np
import pytest

from ltr.features.model.forest import Forest


@pytest.mark.parametrize(("rows", "leaves"), [(2000, 96), (2000, 2), (5, 31)])  # five rows allow no split
def test_scores_equal_lightgbms(rows, leaves):
    random = np.random.default_rng(leaves)

    def draw(count, blanks):
        values = np.round(random.normal(size=(count, 6)) * [1, 1, 1e-8, 1e12, 3, 0.5], 9).astype(np.float32)
        values[:, 4:] = values[:, 4:].round()
        values[random.random(values.shape) < blanks] = np.nan
        return values

    learnt = draw(rows, [0.3, 0, 0, 0.1, 0, 0.3])  # a feature may be blank in serving that never was in training
    labels = np.nan_to_num(np.sign(learnt), nan=2) @ random.normal(size=6) + random.normal(size=rows)
    booster = lightgbm.train(
        {"num_leaves": leaves, "min_data_in_leaf": 5, "verbose": -1}, lightgbm.Dataset(learnt, labels), 30
    )
    forest = Forest.parse(booster.model_to_string())
    on_the_edge = np.tile(forest.threshold[abs(forest.threshold) > 1e-30, None], 6)  # LightGBM takes less for 0
    for values in (learnt, draw(700, 0.2), on_the_edge, np.nextafter(on_the_edge, np.float32(np.inf))):
        np.testing.assert_allclose(
            forest.predict(values), booster.predict(values) if len(values) else [], rtol=1e-12, atol=1e-12
        )
