"""Probing the trees where the clicks are not: is a document still found when it is asked for?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ltr.ranking.cascade import Cascade
from ltr.runtime.arrays import Floats
from ltr.runtime.progress import track
from ltr.training.data.known_items import KnownItem
from ltr.training.data.replay import LoggedRequest
from ltr.training.gate.held_out import Lineup


@dataclass(frozen=True)
class Probed:
    items: list[KnownItem]
    reciprocal_ranks: dict[str, Floats]  # by cascade

    @classmethod
    def of(cls, items: Sequence[KnownItem], cascades: Mapping[str, Cascade]) -> Self:
        lineup = Lineup(cascades)
        ranks: dict[str, list[float]] = {name: [] for name in cascades}
        for item in track(items, "Probing"):
            for name, candidates in lineup.candidates(LoggedRequest(item.query)).items():
                order = cascades[name].rank(candidates, lineup.ranker(cascades[name], candidates)).order
                answers = item.answers(candidates)
                counted = order[(answers | item.rivals(candidates))[order]]
                found = np.flatnonzero(answers[counted])
                ranks[name].append(1 / (1 + found[0]) if len(found) else 0)
        return cls(list(items), {name: np.array(each) for name, each in ranks.items()})

    def gains_by_group(self, challenger: str, rival: str) -> dict[str, Floats]:
        gains = self.reciprocal_ranks[challenger] - self.reciprocal_ranks[rival]
        names = dict.fromkeys(name for item in self.items for name in item.groups)
        return {name: gains[[name in item.groups for item in self.items]] for name in names}

    def gains_by_form(self, challenger: str, rival: str) -> dict[str, Floats]:
        gains = self.reciprocal_ranks[challenger] - self.reciprocal_ranks[rival]
        forms = np.array([item.form for item in self.items])
        return {form: gains[forms == form] for form in sorted(set(forms))}
