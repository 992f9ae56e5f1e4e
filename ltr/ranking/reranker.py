"""The cross-encoder stage: reorder the best few of a fused ranking."""

import threading
from itertools import islice
from pathlib import Path

import numpy as np

from ltr.errors import LtrError
from ltr.index.document_text import titles_and_bodies, whole_text
from ltr.neural.cache import load_prepared, prepare
from ltr.neural.cross_encoder import CrossEncoder, UnavailableError
from ltr.ranking.candidates import Candidates
from ltr.ranking.passages.choosing import best_distinct, best_passage, in_documents_order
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

    def rescore(
        self, candidates: Candidates, fused: Floats, depth: int, column: str = "", *, overloaded: bool = False
    ) -> Floats:
        """The rest stay below, in the fused order. With a `column`, it reads the best passages of that."""
        self.require(overloaded=overloaded)
        top = best_first(fused)[: min(depth, int(np.isfinite(fused).sum()))]
        if not (len(top) and candidates.query.text):
            return fused
        if column:
            return self._rescore_passages(candidates, fused, top, depth, column)
        if len(top) == 1:
            return fused
        combined = self._combined(self._logits(candidates, top, with_titles=not self._tuned), fused[top])
        scores = fused.astype(np.float64)
        scores[top[: len(combined)]] = combined + fused[top[0]]
        return scores

    def scores_of(self, candidates: Candidates, indices: Ints) -> Floats:
        """As z-scores, for as many of the leading `indices` as its time allows."""
        return _mean_z_scores(self._logits(candidates, indices, with_titles=True))

    def _rescore_passages(self, candidates: Candidates, fused: Floats, top: Ints, depth: int, column: str) -> Floats:
        """A document is then as good as the best of its passages."""
        passages = candidates.passages(column)
        earlier = in_documents_order(passages, passages.blend, top.tolist())
        found = list(islice(best_distinct(candidates, column, earlier, depth), depth))
        if len(found) < 2:
            return fused
        logits = self._read(candidates, [[each.for_models] for each in found])
        numbers = [each.number for each in found[: len(logits)]]
        combined = self._combined(logits, earlier[numbers])
        passages.final[:] = passages.blend
        passages.final[numbers] = combined + passages.blend.max()
        scores = fused.astype(np.float64)
        np.maximum.at(scores, [each.row for each in found[: len(logits)]], combined + fused[top[0]])
        return scores

    def _combined(self, logits: Floats, earlier: Floats) -> Floats:
        """From 0 up. A mix of both z-scores beats either alone."""
        by_model = TUNED_LOGIT_WEIGHT * logits[:, 0] if self._tuned else CROSS_ENCODER_WEIGHT * _mean_z_scores(logits)
        combined = by_model + (1 - CROSS_ENCODER_WEIGHT) * z_scores(earlier[: len(logits)])
        return np.asarray(combined - combined.min())

    def _logits(self, candidates: Candidates, indices: Ints, *, with_titles: bool) -> Floats:
        signature = candidates.signature
        ids = [candidates.ids[row] for row in indices]
        if signature.passages:
            best = (best_passage(candidates, signature.passages, doc_id) for doc_id in ids)
            return self._read(candidates, [[each.for_models] for each in best])
        documents = []
        for title, body in titles_and_bodies(candidates.index.documents(ids), signature):
            whole = whole_text(title, body)
            # The title alone costs a few tokens, and for a short query says more than the whole.
            documents.append([whole, title or whole] if with_titles and signature.title else [whole])
        return self._read(candidates, documents)

    def _read(self, candidates: Candidates, documents: list[list[str]]) -> Floats:
        return self.require(overloaded=False).score(candidates.query.text, documents)


def _mean_z_scores(logits: Floats) -> Floats:
    return np.asarray(np.mean([z_scores(column) for column in logits.T], axis=0))
