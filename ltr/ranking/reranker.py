"""The cross-encoder stage: reorder the best few of a fused ranking."""

import threading
from pathlib import Path

import numpy as np

from ltr.arrays import Floats, best_first, z_scores
from ltr.errors import LtrError
from ltr.index.vectors import titles_and_bodies
from ltr.neural.cache import load_model
from ltr.neural.cross_encoder import MAX_DEPTH, CrossEncoder, UnavailableError
from ltr.ranking.candidates import Candidates
from ltr.settings import ModelSettings


class Reranker:
    """Loads its model on first need, since a workspace with a trained model may never have one."""

    def __init__(self, models: ModelSettings, root: Path, threads: int) -> None:
        self._models, self._root, self._threads = models, root, threads
        self._loading = threading.Lock()
        self._cross_encoder: CrossEncoder | None = None
        self._problem = None if models.cross_encoder else "the cross-encoder is turned off in ltr.toml"

    def load(self) -> CrossEncoder | None:
        with self._loading:
            if self._cross_encoder is None and self._problem is None:
                try:
                    model = load_model(self._models.cross_encoder, "cross-encoder", self._root)
                    self._cross_encoder = CrossEncoder(model, self._models.cross_encoder_budget_ms, self._threads)
                except LtrError as error:
                    self._problem = f"the cross-encoder is missing: {error}"
        return self._cross_encoder

    def rescore(self, candidates: Candidates, fused: Floats) -> Floats:
        """The sum of both z-scores, which beats either alone. The rest stay below, in the fused order."""
        if (cross_encoder := self.load()) is None:
            raise UnavailableError(self._problem)
        top = best_first(fused)[: min(MAX_DEPTH, int(np.isfinite(fused).sum()))]
        if len(top) < 2 or not candidates.query.text:
            return fused
        pairs = titles_and_bodies(candidates.documents[top], candidates.signature)
        judged = cross_encoder.score(candidates.query.text, [". ".join(filter(None, pair)) for pair in pairs])
        top = top[: len(judged)]
        combined = z_scores(judged) + z_scores(fused[top])
        scores = fused.astype(np.float64)
        scores[top] = combined - combined.min() + fused[top[0]]
        return scores
