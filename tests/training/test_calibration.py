import numpy as np
import pytest
from scipy.special import expit

from ltr.features.model.assembly import assemble
from ltr.ranking.confidence import Calibration
from ltr.training.calibration import Outcomes, fit_calibration


def simulated(answered_rate):
    draw = np.random.default_rng(0)
    log_odds = draw.uniform(-8, 8, 500)
    return Outcomes(log_odds, draw.binomial(5, answered_rate(log_odds)) / 5, np.full(500, 5.0))


@pytest.mark.parametrize(("stray", "most"), [(0, 1), (0, 0.6), (0.1, 0.35)])
def test_the_point_where_answers_begin_is_found_whatever_the_click_rate(stray, most):
    outcomes = simulated(lambda log_odds: stray + (most - stray) * expit(1.5 * (log_odds - 2)))
    fitted = fit_calibration(outcomes, has_stray_clicks=stray > 0)
    assert -fitted.shift / fitted.slope == pytest.approx(2, abs=0.6)


def test_clicks_that_say_nothing_leave_the_default():
    fitted = fit_calibration(simulated(lambda log_odds: np.full(len(log_odds), 0.3)), has_stray_clicks=True)
    assert (fitted.slope, fitted.shift) == pytest.approx((1, 0), abs=0.3)


@pytest.mark.slow
def test_a_trained_model_brings_its_own(trained_shop):
    assert assemble(trained_shop).trained.calibration != Calibration()
