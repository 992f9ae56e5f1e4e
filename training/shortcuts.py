"""What an unattended training need not do again. None of it touches what the gate is shown, or how it decides."""

import polars as pl

from ltr.features.model.model import Choices
from ltr.training.data.click_log import HELD_OUT
from ltr.training.data.dataset import Dataset
from ltr.training.gate.contest import Incumbent
from ltr.training.gate.gate import Verdict

# Of the window's searches. Until this many are newer than a choice, validation would mostly read the same clicks again.
CHOOSE_AGAIN_AT = 0.25
# Of the searches. Fewer add little to the trees, and the counters have them anyway.
WORTH_REFITTING = 0.03


def choices_to_keep(data: Dataset, incumbent: Incumbent) -> Choices | None:
    """The live model's click model and tree settings, for as long as the data is much as it was."""
    live = incumbent.model
    if live is None or incumbent.is_outdated or live.manifest.judgments != data.judgments.version:
        return None
    choices = live.manifest.choices
    if choices is None or choices.clicks_until is None:
        return None
    times = data.summary.search_times
    return choices if (times >= choices.clicks_until).sum() < CHOOSE_AGAIN_AT * len(times) else None


def is_worth_refitting(data: Dataset, verdict: Verdict) -> bool:
    """Otherwise the stored model has the very trees that were judged, with counters from all the data."""
    if not verdict.passed:
        return False
    if data.judgments.to_learn:  # the same fifth of them is held out every night
        return True
    searches = data.searches.shown.unique("search")
    return searches.filter(pl.col("period") == HELD_OUT).height >= WORTH_REFITTING * searches.height
