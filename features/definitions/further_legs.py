"""What each recall leg beyond BM25 and vectors makes of a document."""

from collections.abc import Iterator

from ltr.features.definitions.semantic import DEEPEST_RANK
from ltr.features.history import History
from ltr.features.registry import FALLING, RISING, Column, feature
from ltr.ranking.candidates import Candidates
from ltr.ranking.legs.leg import BM25, VECTOR


@feature
def further_legs(candidates: Candidates, history: History) -> Iterator[Column]:
    for name in candidates.legs:
        if name in (BM25, VECTOR):  # stored models know these by other names, such as `cosine` and `bm25_rank`
            continue
        scores = candidates.leg_scores(name)
        yield Column(f"leg.{name}", scores, RISING)
        yield Column(f"leg_over_best.{name}", candidates.leg_over_best(name), RISING)
        yield Column(f"leg_rank.{name}", candidates.rank_among_recalled(scores, DEEPEST_RANK), FALLING)
