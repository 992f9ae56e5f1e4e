"""The cross-encoder stage: reorder the best few of a fused ranking."""

import threading
from pathlib import Path

import numpy as np

from ltr.errors import LtrError
from ltr.index.passages import titles_and_bodies, whole_text
from ltr.neural.cache import load_prepared, prepare
from ltr.neural.cross_encoder import CrossEncoder, UnavailableError
from ltr.ranking.candidates import Candidates
from ltr.runtime.arrays import Floats, Ints, best_first, z_scores
from ltr.settings import ModelSettings

CROSS_ENCODER_WEIGHT = 0.4  # alone it ranks no better than the blend, in English or Chinese
UNHURRIED_MS = 30_000
# A tuned one has learnt how sure to be beside the blend, which z-scores would undo. Chosen on held-out queries.
TUNED_LOGIT_WEIGHT = 0.3


class Reranker:
    """Loads its model on first need, since a workspace with a trained model may never have one."""

    def __init__(self, models: ModelSettings, root: Path, threads: int) -> None:
        self._models = models
        self._root = root
        self._threads = threads
        self._loading = threading.Lock()
        self._cross_encoder: CrossEncoder | None = None
        self._tuned: Path | None = None
        self.stock = self
        self._problem = None if models.cross_encoder else "the cross-encoder is turned off in ltr.toml"

    def tuned(self, prepared: Path) -> "Reranker":
        """With a cross-encoder that `ltr finetune` made."""
        reranker = Reranker(self._models, self._root, self._threads)
        reranker._tuned = prepared
        reranker.stock = self.stock
        return reranker

    def unhurried(self) -> "Reranker":
        """The stock model, for labelling, where no visitor waits."""
        models = self._models.model_copy(update={"cross_encoder_budget_ms": UNHURRIED_MS})
        return Reranker(models, self._root, self._threads)

    def load(self) -> CrossEncoder | None:
        with self._loading:
            if self._cross_encoder is None and self._problem is None:
                try:
                    folder = self._tuned or prepare(self._models.cross_encoder, "cross-encoder", self._root)
                    model = load_prepared(folder, "cross-encoder")
                    self._cross_encoder = CrossEncoder(model, self._models.cross_encoder_budget_ms, self._threads)
                except LtrError as error:
                    self._problem = f"the cross-encoder is missing: {error}"
        return self._cross_encoder

    def require(self, *, overloaded: bool) -> CrossEncoder:
        if overloaded:
            raise UnavailableError("shed", "the cross-encoder is left out while the service is under load")
        if (cross_encoder := self.load()) is None:
            raise UnavailableError("missing" if self._models.cross_encoder else "off", str(self._problem))
        return cross_encoder

    def rescore(self, candidates: Candidates, fused: Floats, depth: int, *, overloaded: bool = False) -> Floats:
        """A mix of both z-scores, which beats either alone. The rest stay below, in the fused order."""
        self.require(overloaded=overloaded)
        top = best_first(fused)[: min(depth, int(np.isfinite(fused).sum()))]
        if len(top) < 2 or not candidates.query.text:
            return fused
        if self._tuned:
            by_model = TUNED_LOGIT_WEIGHT * self._logits(candidates, top, with_titles=False)[:, 0]
        else:
            by_model = CROSS_ENCODER_WEIGHT * self.scores_of(candidates, top)
        top = top[: len(by_model)]
        combined = by_model + (1 - CROSS_ENCODER_WEIGHT) * z_scores(fused[top])
        scores = fused.astype(np.float64)
        scores[top] = combined - combined.min() + fused[top[0]]
        return scores

    def scores_of(self, candidates: Candidates, indices: Ints) -> Floats:
        """As z-scores, for as many of the leading `indices` as its time allows."""
        logits = self._logits(candidates, indices, with_titles=bool(candidates.signature.title))
        return np.asarray(np.mean([z_scores(column) for column in logits.T], axis=0))

    def _logits(self, candidates: Candidates, indices: Ints, *, with_titles: bool) -> Floats:
        stored = candidates.index.documents([candidates.ids[row] for row in indices])
        documents = []
        for title, body in titles_and_bodies(stored, candidates.signature):
            whole = whole_text(title, body)
            # The title alone costs a few tokens, and for a short query says more than the whole.
            documents.append([whole, title or whole] if with_titles else [whole])
        return self.require(overloaded=False).score(candidates.query.text, documents)
