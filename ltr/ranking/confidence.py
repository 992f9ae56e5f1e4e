"""How likely it is that the catalog answers a query at all. Scores cannot say, since each is relative to the best."""

import math
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from ltr.ranking.candidates import Candidates
from ltr.ranking.exact import rare_code_matches
from ltr.ranking.matches import Matcher

# A logistic regression of on-topic against off-topic queries, over three manuals and five other catalogs.
COSINE_WEIGHT = 15.5
COVERAGE_WEIGHT = 8.9
INTERCEPT = -6.3  # a little above the fit, since losing an answer costs more than passing on a poor one
MARGIN_WITHOUT_VECTORS = 0.12  # leaves an even chance at half of the query
CERTAIN_SHARE = 0.3  # of the votes under like queries; a document that has it is an answer, whatever its text
SUGGESTED_THRESHOLD = 0.5
_MOST_LOG_ODDS = 30


class Calibration(BaseModel, frozen=True):
    """Platt scaling of `answer_log_odds`. Without data it changes nothing."""

    slope: float = 1
    shift: float = 0


def confidence_of(
    candidates: Candidates, matcher: Matcher, calibration: Calibration, given: Sequence[str] | None = None
) -> float:
    """From the recalled documents or, with `given`, from those."""
    log_odds = calibration.slope * answer_log_odds(candidates, matcher, given) + calibration.shift
    doubt = 1 / (1 + math.exp(min(log_odds, _MOST_LOG_ODDS)))
    for leg in candidates.listing_legs:
        share = float(candidates.leg_scores(leg)[_rows(candidates, given)].max(initial=0))
        doubt *= max(1 - share / CERTAIN_SHARE, 0)
    return round(1 - doubt, 3)


def answer_log_odds(candidates: Candidates, matcher: Matcher, given: Sequence[str] | None = None) -> float:
    """From how much nearer it gets than unrelated queries do, and the most of its words that one text has."""
    rows = _rows(candidates, given)
    if column := candidates.signature.passages:
        passages = candidates.passages(column)
        coverage = passages.best_of_each(passages.coverage)
    else:
        coverage = candidates.coverage
    for has_code in rare_code_matches(candidates):  # the code is the question, whatever words surround it
        coverage = np.maximum(coverage, has_code)
    margin = MARGIN_WITHOUT_VECTORS
    if candidates.vector:
        margin = float(candidates.cosine[rows].max(initial=0)) - matcher.unrelated_cosine(candidates.query.text)
    return INTERCEPT + COSINE_WEIGHT * margin + COVERAGE_WEIGHT * float(coverage[rows].max(initial=0))


def _rows(candidates: Candidates, given: Sequence[str] | None) -> slice | list[int]:
    if given is None:
        return slice(candidates.recalled)
    return [candidates.indices[doc_id] for doc_id in given if doc_id in candidates.indices]
