"""`ltr train` with no label: trees learn the cross-encoder's scores, and are added to the blend as it would be."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np

from ltr.errors import LtrError
from ltr.features.events.log import EventLog
from ltr.features.history import History
from ltr.features.matrix import FeatureMatrix, compute_features
from ltr.features.model.assembly import with_model
from ltr.features.model.model import Model, ModelManifest
from ltr.features.model.trees import FirstDay, LambdaMart, Stage
from ltr.neural.cross_encoder import UnavailableError
from ltr.runtime.arrays import Floats, best_first, safe_divide
from ltr.runtime.progress import track
from ltr.text.query import query_key
from ltr.training.data.dataset import Dataset
from ltr.training.data.generated_queries import generate_queries
from ltr.training.data.judged import JudgedQuery
from ltr.training.gate.combining import Judged
from ltr.training.gate.contest import SEARCHES, Incumbent, probe_final
from ltr.training.gate.gate import MIN_QUERIES, HeldOut, Rival, Verdict, judge
from ltr.training.gate.held_out import HeldOutJudgments, Lineup, score_judged
from ltr.training.gate.probing import Probed
from ltr.training.learners.contenders import TREES
from ltr.training.learners.lambdamart import LabelledRows, fit_trees
from ltr.training.learners.tree_search import PRESETS
from ltr.training.tracking.run_report import Fitted
from ltr.workspace import Workspace

# These were chosen on the training queries of four catalogs. Twice the queries gained under 0.001.
QUERIES = 400
DEPTH = 20  # of the blend's best, which the cross-encoder labels
TREES_WEIGHT = 0.08  # beside the blend
LEARNT_LENGTHS = 0.95  # the share of its queries that are no longer than those which the trees will rank
LEAST_DOCUMENTS = 5


@dataclass(frozen=True)
class _Lesson:
    labels: JudgedQuery  # model-labelled
    features: FeatureMatrix  # of the labelled documents
    terms: int


def is_first_day(workspace: Workspace, data: Dataset, incumbent: Incumbent) -> bool:
    """There is no label but a cross-encoder's, and no model but first-day trees that must go."""
    log = EventLog(workspace.events)
    if log.totals().clicks or log.judgments().height or not data.cascade.settings.models.cross_encoder:
        return False
    live = incumbent.model
    return live is None or bool(incumbent.is_outdated and live.trees and live.trees.first_day)


def distil(data: Dataset) -> Fitted:
    logged = data.summary.traffic.searches.filter(bot=False)["query"].unique()
    logged_queries = data.splits.sample({query_key(query) for query in logged} - {""}, QUERIES)
    generated = generate_queries(data.cascade.retriever.index, QUERIES - len(logged_queries), data.splits.seed)
    lessons = _lessons(data, list(dict.fromkeys(logged_queries + generated)))
    held_out = [lesson for lesson in lessons if data.splits.gate_fold(lesson.labels.key) == 0]
    learning = [lesson for lesson in lessons if data.splits.gate_fold(lesson.labels.key) != 0]
    if min(len(held_out), len(learning)) < MIN_QUERIES:
        lacking = f"there is no click or judgment, and the catalog gives only {len(lessons)} queries"
        return Fitted.refusal(f"too little evidence: {lacking}")

    verdict = _judged(data, _student(data, learning), held_out)
    model = _student(data, lessons)
    if verdict.passed:
        verdict = probe_final(model, verdict, data)
    reason = f"{verdict.reason}; the labels are the cross-encoder's"
    notes = [
        f"there is no click or judgment, so the trees learnt from {len(lessons):,} queries that the cross-encoder "
        f"labelled, chosen from {len(logged_queries):,} logged and {len(generated):,} generated ones"
    ]
    metrics = {"data/model_labelled_queries": float(len(lessons))}
    return Fitted(Judged(verdict.model_copy(update={"reason": reason}), model), notes=notes, metrics=metrics)


def _lessons(data: Dataset, queries: list[str]) -> list[_Lesson]:
    cascade = data.cascade
    teacher = cascade.reranker.unhurried()
    try:
        teacher.require(overloaded=False)
    except UnavailableError as reason:
        raise LtrError(f"There is no click or judgment to learn from, and {reason}") from None
    lessons = []
    for query in track(queries, "Asking the cross-encoder"):
        candidates = cascade.retriever.gather(query)
        best = best_first(cascade.trained.blend.score(candidates), DEPTH)
        if len(best) < LEAST_DOCUMENTS or candidates.query.literal or cascade.matcher.finds_nothing(candidates):
            continue
        scores = teacher.scores_of(candidates, best)
        best = best[: len(scores)]
        gains = safe_divide(scores - scores.min(), float(np.ptp(scores)))
        grades = {candidates.ids[row]: gain for row, gain in zip(best, gains.tolist(), strict=True)}
        features = compute_features(candidates, History(), "general", data.features)
        labels = JudgedQuery(query_key(query), query, grades)
        if gains.any():
            terms = len(candidates.query.sequence)
            lessons.append(_Lesson(labels, replace(features, values=features.values[best]), terms))
    return lessons


def _student(data: Dataset, lessons: list[_Lesson]) -> Model:
    features = replace(lessons[0].features, values=np.concatenate([lesson.features.values for lesson in lessons]))
    groups = np.repeat(np.arange(len(lessons)), [len(lesson.labels.grades) for lesson in lessons])
    gains: Floats = np.array([gain for lesson in lessons for gain in lesson.labels.grades.values()])
    # Rows come in the blend's order, and LightGBM breaks ties by row order.
    order = np.lexsort((np.random.default_rng(data.splits.seed).random(len(groups)), groups))
    rows = LabelledRows(replace(features, values=features.values[order]), groups, gains[order])
    booster, _ = fit_trees(rows, np.ones(len(groups), bool), PRESETS[0], data.splits.seed)
    most_terms = int(np.quantile([lesson.terms for lesson in lessons], LEARNT_LENGTHS))
    trees = LambdaMart(
        replace(Stage.of(booster, features), weight=TREES_WEIGHT),
        History(),
        features=data.features,
        first_day=FirstDay(blend=data.cascade.trained.blend, most_terms=most_terms),
    )
    signature = data.cascade.retriever.index.signature
    return Model("challenger", ModelManifest(created=datetime.now(UTC), signature=signature), trees)


def _judged(data: Dataset, challenger: Model, held_out: list[_Lesson]) -> Verdict:
    cascades = {SEARCHES.baseline: data.cascade, TREES: with_model(data.cascade, challenger)}
    lineup = Lineup(cascades)
    evidence = HeldOut(
        judged=HeldOutJudgments.of(list(score_judged((lesson.labels for lesson in held_out), lambda key: lineup))),
        golden=HeldOutJudgments.of(list(score_judged(data.judgments.golden, lambda key: lineup))),
        probes=Probed.of(data.known_items.probes, cascades),
    )
    return judge(TREES, [Rival(SEARCHES.baseline, to_beat=True)], evidence)
