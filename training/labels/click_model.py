"""Biased clicks to a probability of relevance, by expectation-maximisation.

Each (query, document) pair is relevant or not. A result is clicked at one rate if it is and at a lower
one if it is not, and both rates depend on where it stood. The corrections differ in how:

- none: not at all.
- pbm: the position-based model (Craswell et al. 2008), with a rate for each position and one noise factor for
  irrelevant results.
- trust: two free rates for each position, since visitors click bad results more near the top (Agarwal et al. 2019).
- cascade: as trust, apart for results below an earlier click, since satisfied visitors stop reading.

Pages that were guessed for a click-only log have rates of their own, which are flat where the guess knows nothing.
"""

from dataclasses import dataclass
from typing import Literal, Self, get_args

import numpy as np
import polars as pl
from scipy.special import expit, log_expit, logit

from ltr.runtime.arrays import Flags, Floats, Ints, sums_by

Correction = Literal["none", "pbm", "trust", "cascade"]
CORRECTIONS: tuple[Correction, ...] = get_args(Correction)

# Positions share a rate where clicks grow scarce.
POSITIONS = np.array([*range(1, 21), 21, 26, 31, 41, 61, 101])
UNPLACED = int(POSITIONS[-1])  # the position of a result that was somewhere on a guessed page
# A slot is a position, with or without a click above it. Logged pages have the first slots, and guessed ones the next.
_SLOTS_A_KIND = 2 * len(POSITIONS)
OFF_PAGE = 2 * _SLOTS_A_KIND  # a click that the guessed page lacks; it is there only for being clicked, so says nothing
_HIGHEST_RATE = 0.98
_SMOOTHING_VIEWS = 20.0
_ITERATIONS = 40
_TINY = 1e-4
# Where the iterations start: any values will do that make a clicked pair the likelier to be relevant.
_START_IF_CLICKED = 0.8
_START_OF_PRIOR = 0.6
_START_NOISE = 0.2
_MOST_NOISE = 0.95  # an irrelevant result must stay the less clicked, or the two classes could swap


@dataclass(frozen=True)
class Views:
    """Clicks and views, summed for each (pair, slot)."""

    pairs: int
    pair: Ints
    slot: Ints
    views: Floats
    clicks: Floats

    @classmethod
    def of(cls, shown: pl.DataFrame, pair: str, pairs: int) -> Self:
        """`shown` has `slot`, `clicked`, and the column `pair` with numbers below `pairs`."""
        sums = shown.group_by(pair, "slot").agg(views=pl.len(), clicks=pl.sum("clicked")).sort(pair, "slot")
        return cls(
            pairs=pairs,
            pair=sums[pair].cast(pl.Int64).to_numpy(),
            slot=sums["slot"].cast(pl.Int64).to_numpy(),
            views=sums["views"].cast(pl.Float64).to_numpy(),
            clicks=sums["clicks"].cast(pl.Float64).to_numpy(),
        )

    @classmethod
    def by_pair(cls, shown: pl.DataFrame) -> Self:
        """One pair for each (key, doc_id), in sorted order."""
        numbered = shown.with_columns(pair=pl.struct("key", "doc_id").rank("dense") - 1)
        return cls.of(numbered, "pair", numbered["pair"].n_unique())

    def only(self, pairs: Flags) -> "Views":
        kept = pairs[self.pair]
        return Views(self.pairs, self.pair[kept], self.slot[kept], self.views[kept], self.clicks[kept])

    @property
    def shown(self) -> Flags:
        """Which pairs were shown at all."""
        return self.total(self.views) > 0

    @property
    def logged(self) -> "Views":
        """Without those of guessed pages."""
        kept = self.slot < _SLOTS_A_KIND
        return Views(self.pairs, self.pair[kept], self.slot[kept], self.views[kept], self.clicks[kept])

    @property
    def positions(self) -> Ints:
        return np.asarray(POSITIONS[self.slot % len(POSITIONS)])

    def total(self, values: Floats) -> Floats:
        """Sum for each pair."""
        return sums_by(self.pair, values, self.pairs)


def with_slots(shown: pl.DataFrame) -> pl.DataFrame:
    """`shown` is in the event log's order."""
    position = pl.Series(np.searchsorted(POSITIONS, shown["position"].fill_null(1).to_numpy(), side="right") - 1)
    clicked_above = pl.col("clicked").cum_sum().over("search") > pl.col("clicked").cast(pl.UInt32)
    slot = position + len(POSITIONS) * clicked_above.cast(pl.Int64)
    return shown.with_columns(slot=slot + _SLOTS_A_KIND * pl.col("click_only").fill_null(False).cast(pl.Int64))


def is_placed(slot: pl.Expr) -> pl.Expr:
    """Whether the result was logged as shown, or the guess at the old engine has it."""
    return (slot < _SLOTS_A_KIND) | ((slot < OFF_PAGE) & (slot % len(POSITIONS) < len(POSITIONS) - 1))


@dataclass(frozen=True)
class ClickModel:
    correction: Correction
    relevant: Floats  # click rate for each slot
    irrelevant: Floats

    @classmethod
    def fit(cls, views: Views, correction: Correction, prior: Floats | None = None) -> Self:
        """`prior` is each pair's log-odds of relevance before its clicks are seen.

        Without one, pairs that were shown about equally high share a prior, which is fitted too.
        """
        heights = views.total(views.views * (views.slot % len(POSITIONS))) / np.maximum(views.total(views.views), 1)
        tier = heights.round().astype(np.int64)
        log_odds = np.zeros(views.pairs) if prior is None else prior
        first_guess = np.where(views.total(views.clicks) > 0, _START_IF_CLICKED, _START_OF_PRIOR * expit(log_odds))
        model = cls.refit(views, correction, first_guess)
        for _ in range(_ITERATIONS):
            relevance = expit(log_odds + model.evidence(views))
            model = cls.refit(views, correction, relevance)
            if prior is None:
                log_odds = logit((np.bincount(tier, relevance) + 1) / (np.bincount(tier) + 2))[tier]
        return model

    @classmethod
    def refit(cls, views: Views, correction: Correction, relevance: Floats) -> Self:
        """The maximisation step: the rates that fit best, given each pair's probability of relevance."""
        weights = np.array([relevance[views.pair], 1 - relevance[views.pair]])
        clicks = np.array([sums_by(views.slot, row * views.clicks, OFF_PAGE + 1) for row in weights])
        seen = np.array([sums_by(views.slot, row * views.views, OFF_PAGE + 1) for row in weights])
        rates = np.full((2, OFF_PAGE + 1), _HIGHEST_RATE)
        for kind in (slice(_SLOTS_A_KIND), slice(_SLOTS_A_KIND, OFF_PAGE)):
            if seen[:, kind].any():
                rates[:, kind] = _best_rates(clicks[:, kind], seen[:, kind], correction)
        return cls(correction, relevant=rates[0], irrelevant=rates[1])

    def evidence(self, views: Views) -> Floats:
        """For each pair, how much its clicks add to its log-odds of relevance."""
        return _log_likelihood(views, self.relevant) - _log_likelihood(views, self.irrelevant)

    def log_likelihood(self, views: Views, prior: Floats) -> Floats:
        """Of each pair's clicks, given its log-odds."""
        result: Floats = np.logaddexp(
            log_expit(prior) + _log_likelihood(views, self.relevant),
            log_expit(-prior) + _log_likelihood(views, self.irrelevant),
        )
        return result


def _best_rates(clicks: Floats, seen: Floats, correction: Correction) -> Floats:
    """All three are [relevant or irrelevant, slot]."""
    clicks = np.array([_pooled(row, correction) for row in clicks])
    seen = np.array([_pooled(row, correction) for row in seen])
    noise = _START_NOISE
    for _ in range(5):
        relevant = _smoothed(clicks.sum(axis=0), seen[0] + noise * seen[1], correction)
        noise = float(np.clip(clicks[1].sum() / max(seen[1] @ relevant, _TINY), _TINY, _MOST_NOISE))
    rates = np.array([relevant, noise * relevant])
    if correction in ("trust", "cascade"):
        rates = (clicks + _SMOOTHING_VIEWS * rates) / (seen + _SMOOTHING_VIEWS)
    return np.array([rates[0], np.minimum(rates[1], _MOST_NOISE * rates[0])])


def _log_likelihood(views: Views, rates: Floats) -> Floats:
    return views.total(
        views.clicks * np.log(rates)[views.slot] + (views.views - views.clicks) * np.log1p(-rates)[views.slot]
    )


def _pooled(by_slot: Floats, correction: Correction) -> Floats:
    """Slots that the correction does not tell apart each get their joint sum."""
    if correction == "none":
        return np.full(len(by_slot), by_slot.sum())
    return by_slot if correction == "cascade" else np.tile(by_slot.reshape(2, -1).sum(axis=0), 2)


def _smoothed(clicks: Floats, seen: Floats, correction: Correction) -> Floats:
    """Rates drawn towards a power law of position, which matters only where views are few."""
    raw = (clicks + 0.5) / (seen + 1)
    if correction != "none":
        design = np.column_stack(
            [np.ones(len(raw)), np.tile(np.log(POSITIONS), 2), np.arange(len(raw)) >= len(POSITIONS)]
        )
        weights = np.sqrt(clicks + 1e-3 * np.minimum(seen, 1))
        line = np.linalg.lstsq(design * weights[:, None], np.log(raw) * weights)[0]
        raw = (clicks + _SMOOTHING_VIEWS * np.exp(np.minimum(design @ line, 0))) / (seen + _SMOOTHING_VIEWS)
    return np.clip(raw, _TINY, _HIGHEST_RATE)
