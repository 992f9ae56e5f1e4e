"""Means with their uncertainty. Give per-query differences for a paired test."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import BaseModel
from scipy import stats

from ltr.runtime.arrays import Floats

CONFIDENCE = 0.95
_MIXTURE = 0.004  # makes the any-time interval tightest at about 2,000 observations


class Estimate(BaseModel, frozen=True):
    """Student's t interval, and the two-sided p-value against zero. One value alone has neither."""

    mean: float
    low: float | None
    high: float | None
    p_value: float | None
    queries: int

    @classmethod
    def of(cls, values: Floats | Sequence[float], confidence: float = CONFIDENCE) -> Self:
        count = len(values)
        mean = float(np.mean(values)) if count else 0.0
        if count < 2:
            return cls(mean=mean, low=None, high=None, p_value=None, queries=count)
        error = float(np.std(values, ddof=1) / np.sqrt(count))
        margin = error * stats.t.ppf((1 + confidence) / 2, count - 1)
        p_value = 2 * stats.t.sf(abs(mean) / error, count - 1) if error else float(mean == 0)
        return cls(mean=mean, low=mean - margin, high=mean + margin, p_value=p_value, queries=count)

    @classmethod
    def at_any_time(cls, mean: float, error: float, count: int, confidence: float = CONFIDENCE) -> Self:
        """An interval that holds however often one looks at a growing sample, and whenever one stops.

        It is Robbins's normal-mixture boundary, with the standard `error` estimated from the data.
        """
        growth = 1 + count * _MIXTURE
        margin = error * np.sqrt(growth / (growth - 1) * np.log(growth / (1 - confidence) ** 2))
        return cls(mean=mean, low=mean - margin, high=mean + margin, p_value=None, queries=count)

    @property
    def clearly_positive(self) -> bool:
        return self.low is not None and self.low > 0

    @property
    def clearly_negative(self) -> bool:
        return self.high is not None and self.high < 0

    def __str__(self) -> str:
        interval = f" ({self.low:+.3f} to {self.high:+.3f})" if self.low is not None else ""
        return f"{self.mean:+.3f}{interval}"
