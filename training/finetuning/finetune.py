"""`ltr finetune`, top to bottom. A tuned model must make its own ranker better, and search as a whole no worse."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from ltr.errors import InputError
from ltr.features.history import History
from ltr.features.model.assembly import assemble, live_model, untrained_on, with_model
from ltr.features.model.model import Model, ModelManifest
from ltr.features.model.tuned import BLIND_TO_HALF, CROSS_ENCODER, QUERY_ENCODER
from ltr.index.build.switching import stage_encoder, unstage_tuned_index
from ltr.neural.network import NetworkManifest
from ltr.neural.pinning import TUNED_ENCODER
from ltr.ranking.cascade import Cascade
from ltr.releases import read_release
from ltr.settings import Part
from ltr.storage.atomic import scratch_folder
from ltr.training.data.checks import check_data, objection_of
from ltr.training.data.dataset import Dataset, load_dataset, require_events
from ltr.training.finetuning.examples import labelled_queries
from ltr.training.finetuning.jobs import tune_part
from ltr.training.gate.combining import Judged
from ltr.training.gate.contest import SEARCHES, Incumbent
from ltr.training.gate.gate import Verdict
from ltr.training.gate.ranker_test import judge_ranker
from ltr.training.learners.contenders import TREES, SearchTrees
from ltr.training.learners.tree_search import Tuning
from ltr.training.run import Run
from ltr.training.tracking.run_report import Fitted, finding_metrics
from ltr.training.train import LEAST_TO_SHOW_A_TIE, fit_and_judge
from ltr.training.trained import Trained
from ltr.workspace import Workspace

LEAST_QUERIES = 100  # with a click or a relevant grade
TOLERANCE = 0.005  # in nDCG; the gate must rule out that search loses this much


def finetune(workspace: Workspace, part: Part = "query", minutes: float = 30) -> Trained:
    with workspace.writing(), scratch_folder(workspace.models) as scratch, _unstaged_after(workspace):
        serving = assemble(workspace)
        _require_tunable(part, serving)
        require_events(workspace)
        run = Run(workspace, part)
        live = live_model(workspace, serving)
        data = load_dataset(workspace, with_model(serving, None), live, LEAST_TO_SHOW_A_TIE, to_tune=True)
        checks = check_data(data, serving.retriever, live, needs_news=False)
        if objection := objection_of(checks):
            return run.record(data, checks, lambda: Fitted.refusal(objection))
        return run.record(data, checks, _Finetuning(workspace, part, minutes, serving, live, data, scratch).fit)


@contextmanager
def _unstaged_after(workspace: Workspace) -> Iterator[None]:
    unstage_tuned_index(workspace)
    if read_release(workspace).staged_index:
        raise InputError("A staged index is waiting for its model. Run `ltr train` first.")
    try:
        yield
    finally:
        unstage_tuned_index(workspace)


def _require_tunable(part: Part, serving: Cascade) -> None:
    signature = serving.retriever.index.signature
    if serving.problems:
        raise InputError(f"Cannot tune while {serving.problems[0]}")
    if part == "cross-encoder":
        if not serving.settings.models.cross_encoder:
            raise InputError("There is no cross-encoder to tune. Name one under [models] in ltr.toml.")
    elif signature.encoder is None:
        raise InputError("There is no encoder to tune. Name one under [models] in ltr.toml, and run `ltr index`.")
    elif part == "query" and signature.encoder.tuned_from:
        raise InputError("The live encoder was tuned on both sides. Run `ltr finetune --part both` to do that again.")
    elif part == "both" and signature.own_vectors and signature.own_vectors.searched:
        raise InputError("The catalog brings its own vectors, so only the query side can be tuned.")


@dataclass(frozen=True)
class _Finetuning:
    workspace: Workspace
    part: Part
    minutes: float
    serving: Cascade
    live: Model | None
    data: Dataset
    scratch: Path  # where the tuned models are prepared

    def fit(self) -> Fitted:
        data = self.data
        trees = SEARCHES.contenders(data, Tuning()).get(TREES) if SEARCHES.has_data(data) else None
        queries = labelled_queries(data, trees) if isinstance(trees, SearchTrees) else []
        if not isinstance(trees, SearchTrees) or len(queries) < LEAST_QUERIES:
            needed = f"at least {LEAST_QUERIES} with a click or a relevant grade are needed"
            return Fitted.refusal(f"too little evidence: {len(queries)} queries can be learnt from, and {needed}")
        notes, metrics = tune_part(self.part, queries, data, self.workspace.root, self.scratch, self.minutes * 60)
        judged = self._with_cross_encoder if self.part == "cross-encoder" else self._with_encoder
        fitted = judged(trees)
        return replace(fitted, notes=[*notes, *fitted.notes], metrics=metrics | fitted.metrics)

    def _with_cross_encoder(self, trees: SearchTrees) -> Fitted:
        """No tree reads it, so the live ones stay."""
        signature = self.serving.retriever.index.signature
        model = self.live or Model("challenger", ModelManifest(created=datetime.now(UTC), signature=signature))
        tuned = self.data.tuned.with_folders(self._prepared(CROSS_ENCODER))
        learnt = {query.key for query in self.data.judgments.to_learn if self.data.splits.gate_fold(query.key) != 0}
        judged_keys = tuple(sorted(learnt.union(model.sources.judged_keys)))
        model = replace(model, sources=replace(model.sources, judged_keys=judged_keys))
        model = replace(model, tuned=replace(tuned, stock_cross_encoder=self.serving.settings.models.cross_encoder))
        # On the stock recall, since the live model's own has learnt these queries.
        challenger = replace(self.data.cascade, reranker=with_model(self.serving, model).reranker)
        rival = replace(self.data.cascade, reranker=self.serving.reranker)
        verdict = judge_ranker(self.data, "cross-encoder", challenger, rival, [0], trees.click_model)
        return Fitted(Judged(verdict, model))

    def _with_encoder(self, trees: SearchTrees) -> Fitted:
        data = self._with_query_encoders() if self.part == "query" else self._on_staged_index()
        own = judge_ranker(
            data,
            "vector",
            data.cascade_with(History()),
            replace(self.data, tuned=replace(self.data.tuned, for_trees=True)).cascade_with(History()),
            range(data.splits.gate_folds),
            trees.click_model,
        )
        if not own.passed:
            return replace(Fitted.refusal(own.reason), metrics=finding_metrics(own))
        fitted = fit_and_judge(data, self._incumbent(trees), Tuning())
        if live := self._live_without_it(fitted.results[SEARCHES].verdict):
            kept = replace(live, tuned=replace(data.tuned, for_trees=False))
            reason = f"{own.reason}; the trees gain nothing from it, so they stay as they are"
            return Fitted(Judged(Verdict(passed=True, reason=reason, findings=own.findings), kept))
        model = fitted.outcome.model
        if model is None or model.tuned.folders != data.tuned.folders:  # something else passed, such as the lists
            return Fitted.refusal(fitted.results[SEARCHES].verdict.reason)
        whole = fitted.outcome.verdict
        reason = f"{own.reason}; search as a whole is {whole.reason}" if whole.passed else whole.reason
        verdict = Verdict(passed=whole.passed, reason=reason, findings=own.findings + whole.findings)
        return replace(fitted, outcome=Judged(verdict, model), data=data)

    def _live_without_it(self, new_trees: Verdict) -> Model | None:
        """The live model, if its trees read no tuned encoder and trees that read this one are not ahead of them."""
        live = self.live
        if self.part != "query" or live is None or live.trees is None or live.trees.first_day:
            return None
        if QUERY_ENCODER in live.tuned.folders and live.tuned.for_trees:
            return None
        gains = [finding.gain.mean for finding in new_trees.findings if finding.must_show_a_tie]
        return None if new_trees.passed and min(gains, default=0) > 0 else live

    def _incumbent(self, trees: SearchTrees) -> Incumbent:
        incumbent = Incumbent(self.serving, self.live, is_outdated=True, refitted=trees, tolerance=TOLERANCE)
        incumbent = replace(incumbent, baseline=self.data.cascade)
        encoder = self.serving.retriever.index.signature.encoder
        if encoder and encoder.tuned_from:  # `trees` have rows that this encoder has learnt
            data = load_dataset(self.workspace, self.data.cascade, self.live, LEAST_TO_SHOW_A_TIE)
            return replace(incumbent, data=data, refitted=None)
        return replace(incumbent, data=self.data if self.part == "both" else None)

    def _with_query_encoders(self) -> Dataset:
        """Lists have no query, so the live model's part for them stays."""
        tuned = replace(self.data.tuned, for_trees=True).with_folders(self._prepared(QUERY_ENCODER, *BLIND_TO_HALF))
        return replace(self.data, tuned=tuned, lists=replace(self.data.lists, shown=self.data.lists.shown.clear()))

    def _on_staged_index(self) -> Dataset:
        encoder = self.serving.retriever.index.signature.encoder
        assert encoder
        weights = NetworkManifest.read(self.scratch / TUNED_ENCODER).weights
        identity = encoder.stock.model_copy(update={"weights": weights, "tuned_from": encoder.stock})
        staged = stage_encoder(self.workspace, identity, self.workspace.settings.compute.ray)
        cascade = untrained_on(self.workspace, staged, self.serving)
        return load_dataset(self.workspace, cascade, self.live, LEAST_TO_SHOW_A_TIE)

    def _prepared(self, *names: str) -> dict[str, Path]:
        return {name: self.scratch / name for name in names}
