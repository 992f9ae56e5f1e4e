"""What training gives the cascade."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from ltr.ranking.candidates import Candidates
from ltr.ranking.confidence import Calibration
from ltr.ranking.fusion import Blend
from ltr.ranking.legs.leg import Leg
from ltr.ranking.messages import Explanation
from ltr.runtime.arrays import Floats, Ints


class Scorer(Protocol):
    def score(self, candidates: Candidates, indices: Ints | None = None) -> Floats: ...

    def explain(self, candidates: Candidates, indices: Sequence[int]) -> list[Explanation]: ...


@dataclass(frozen=True)
class TrainedRankers:
    """Before any training, there is only the default blend."""

    blend: Blend
    model: str | None = None
    scorer: Scorer | None = None
    list_scorer: Scorer | None = None  # for requests with no query
    no_scorer: str = "no model has been trained yet"
    no_cross_encoder: str | None = None  # why `auto` must not use it
    most_terms: int | None = None  # of a query that `scorer` ranks
    calibration: Calibration = Calibration()  # noqa: RUF009
    legs_beside_trees: tuple[Leg, ...] = ()  # which serve only the other rankers

    def scorer_for(self, candidates: Candidates) -> Scorer | None:
        if self.most_terms is not None and len(candidates.query.sequence) > self.most_terms:
            return None
        return self.scorer if candidates.query.text else self.list_scorer
