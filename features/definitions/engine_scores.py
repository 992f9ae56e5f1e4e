"""The scores that came with the candidates, from the caller's own engine."""

from collections.abc import Iterator

import numpy as np

from ltr.features.history import History
from ltr.features.registry import Column, Description, engine_feature
from ltr.ranking.candidates import Candidates
from ltr.runtime.arrays import safe_divide


@engine_feature(
    about={
        "engine.{}": Description("words", "Your engine's {} score", "您的引擎的 {} 得分"),
        "engine_below_best.{}": Description(
            "words", "How far its {} score is below the best", "其 {} 得分比最高分低多少"
        ),
    }
)
def engine_scores(candidates: Candidates, history: History) -> Iterator[Column]:
    """They have no trend, since a distance is a score too."""
    scores = candidates.context.scores
    for name, by_id in sorted(scores.by_name.items()):
        values = np.array([by_id.get(doc_id, np.nan) for doc_id in candidates.ids])
        yield Column(f"engine.{name}", values)
        yield Column(f"engine_below_best.{name}", safe_divide(scores.best[name] - values, abs(scores.best[name]) or 1))
