"""The one factory for the cascade: every caller gets its ranking from here."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from ltr.errors import DamagedError, FeatureError, InputError, LtrError
from ltr.features.choices import legs_of
from ltr.features.events.connection import connect_events
from ltr.features.history import History
from ltr.features.matrix import compute_features
from ltr.features.model.model import Model
from ltr.features.model.trees import LambdaMart
from ltr.features.model.tuned import Tuned
from ltr.index.build.migration import analysed_release, is_outdated
from ltr.index.cluster.index import ClusterIndex
from ltr.index.embedded.embedded import EmbeddedIndex
from ltr.index.interface import Index
from ltr.index.manifest import SUMMARY, require_intact, served_files
from ltr.index.signature import Signature
from ltr.neural.document_encoders import document_encoders
from ltr.neural.encoder import Encoder
from ltr.ranking.cascade import Cascade
from ltr.ranking.context import Context
from ltr.ranking.fusion import Blend
from ltr.ranking.matches import Matcher
from ltr.ranking.reranker import Reranker
from ltr.ranking.retriever import Retriever, visitor_with
from ltr.ranking.rules import Rules
from ltr.ranking.trained_rankers import TrainedRankers
from ltr.releases import read_release
from ltr.runtime.cores import CORES
from ltr.settings import Settings
from ltr.workspace import Folder, Workspace


def assemble(
    workspace: Workspace, earlier: Cascade | None = None, threads: int = CORES, *, serving: bool = False
) -> Cascade:
    """The live cascade. What is missing or damaged is left out with its reason; only the index is essential."""
    release = analysed_release(workspace)
    if release.index is None:
        raise InputError(f"{workspace.root} has no index yet. Run `ltr index`.")
    cascade = untrained_on(workspace, release.index, earlier, threads, serving=serving)
    if release.model is None:
        return _without_scorer(cascade, "no trained model is live; `ltr models` says why") if release.moves else cascade
    try:
        return with_stored_model(workspace, cascade, release.model, earlier)
    except DamagedError as error:
        return _without_scorer(cascade, f"{error}; run `ltr train`")


def untrained_on(
    workspace: Workspace, version: str, earlier: Cascade | None = None, threads: int = CORES, *, serving: bool = False
) -> Cascade:
    """A cascade with no model, on any stored index.

    Parts of `earlier` that are still current are shared rather than loaded again. Only when `serving` may a cluster
    answer in part.
    """
    settings = workspace.settings
    index = earlier.retriever.index if earlier else None
    if index is None or index.version != version or (earlier and earlier.settings.cluster != settings.cluster):
        index = open_index(workspace.indexes / version, index, settings.cluster.timeout_ms if serving else None)

    encoder = earlier.retriever.encoder if earlier else None
    problems: tuple[str, ...] = ()
    if encoder is None or encoder.identity != index.signature.encoder:
        try:
            encoder = Encoder.of(index.signature.encoder, workspace.root) if index.signature.encoder else None
        except LtrError as error:
            encoder = None
            problems = (f"vector search is off: {error}",)

    stages = earlier.retriever.stages if earlier else {}
    if {stage: each.identity for stage, each in stages.items()} != index.signature.stages:
        try:
            stages = document_encoders(index.signature.stages, workspace.root)
        except LtrError as error:
            stages = {}
            problems += (f"{' and '.join(index.signature.stages).replace('_', ' ')} scoring is off: {error}",)

    if earlier and earlier.settings.models == settings.models:
        reranker = earlier.reranker.stock
    else:
        reranker = Reranker(settings.models, workspace.root, threads)
    retriever = Retriever(index, encoder, settings, connect_events(workspace).visits, stages)
    return untrained_around(retriever, reranker, settings, problems)


def untrained_around(
    retriever: Retriever, reranker: Reranker, settings: Settings, problems: tuple[str, ...] = ()
) -> Cascade:
    min_similarity = settings.recall.min_similarity
    return Cascade(
        retriever=retriever,
        matcher=Matcher(retriever, None if min_similarity == "auto" else min_similarity),
        rules=Rules(settings.rules, settings.catalog.timezone, retriever.index.signature),
        reranker=reranker,
        trained=TrainedRankers(Blend(vector_weight=settings.recall.vector_weight)),
        settings=settings,
        problems=problems,
    )


def cascade_to_learn_on(workspace: Workspace, live: Cascade) -> Cascade:
    """With no model, on the staged index if there is one."""
    staged = read_release(workspace).staged_index
    return untrained_on(workspace, staged, live) if staged else with_model(live, None)


def with_stored_model(workspace: Folder, cascade: Cascade, version: str, earlier: Cascade | None = None) -> Cascade:
    """If `earlier` has that model and only the documents have changed since, it is not loaded again."""
    is_loaded = (
        earlier is not None
        and earlier.trained.model == version
        and earlier.retriever.index.signature == cascade.retriever.index.signature
        and earlier.settings.recall == cascade.settings.recall
        and earlier.settings.models == cascade.settings.models
    )
    if earlier and is_loaded:
        retriever = cascade.retriever.with_legs(earlier.retriever.extra_legs)
        return replace(cascade, retriever=retriever, trained=earlier.trained, reranker=earlier.reranker)
    return with_model(cascade, open_model(workspace, version))


def live_model(workspace: Folder, serving: Cascade) -> Model | None:
    return open_model(workspace, serving.trained.model) if serving.trained.model else None


def open_model(workspace: Folder, version: str) -> Model:
    return Model.open(workspace.models / version, workspace.root)


def open_index(folder: Path, earlier: Index | None = None, timeout_ms: int | None = None) -> Index:
    """Every file is checked, but for those of the segments that `earlier` has open."""
    if is_outdated(folder):
        raise DamagedError(f"The index in {folder} was built by an earlier ltr. Run `ltr index` where ltr trains.")
    opened = {each.name for each in earlier.manifest.segments} if isinstance(earlier, EmbeddedIndex) else set()
    files = served_files(folder)
    require_intact(folder, {name: files[name] for name in files if Path(name).parent.name not in opened})
    return ClusterIndex(folder, timeout_ms) if (folder / SUMMARY).is_dir() else EmbeddedIndex(folder, earlier)


def with_model(cascade: Cascade, model: Model | None) -> Cascade:
    """The same cascade around another model, or none. Raises DamagedError rather than misfeed one."""
    default = Blend(vector_weight=cascade.settings.recall.vector_weight)
    tuned = model.tuned if model else Tuned()
    cascade = with_history(cascade, model.trees.history if model and model.trees else History(), tuned)
    cascade = replace(cascade, reranker=tuned.reranker(cascade.reranker.stock, cascade.settings.models))
    if model is None:
        return replace(cascade, trained=TrainedRankers(default))
    signature = cascade.retriever.index.signature
    model.require(signature)
    if signature.encoder and cascade.retriever.encoder is None:
        raise DamagedError(f"model {model.version} needs the encoder")
    if signature.stages and not cascade.retriever.stages:
        raise DamagedError(f"model {model.version} needs its late interaction or sparse model")
    for trees in model.parts.values():
        if fault := _feature_fault(cascade, trees, model.manifest.signature):
            raise DamagedError(f"model {model.version} cannot be used: {fault}")
    beside_trees = () if tuned.for_trees else tuple(tuned.legs(signature, cascade.settings.recall))
    return replace(cascade, trained=replace(model.rankers(default), legs_beside_trees=beside_trees))


def with_history(cascade: Cascade, history: History, tuned: Tuned | None = None) -> Cascade:
    """The same cascade, recalling from these clicks, judgments and query encoders in place of any others."""
    legs = legs_of(history)
    if tuned and tuned.for_trees:
        legs += tuned.legs(cascade.retriever.index.signature, cascade.settings.recall)
    if not (legs or cascade.retriever.extra_legs):
        return cascade
    return replace(cascade, retriever=cascade.retriever.with_legs(legs))


def _feature_fault(cascade: Cascade, trees: LambdaMart, learnt: Signature) -> str | None:
    blank = cascade.retriever.gather("")
    blank = replace(blank, context=Context(partial(visitor_with, {}, blank.index)))
    for subject, stage in trees.stages.items():
        try:
            today = compute_features(blank, trees.history, subject, trees.features)
        except FeatureError as error:
            return str(error)
        # The names of the other stages' features come from each request, and a closed column's are meant to be blank.
        names_are_fixed = subject in ("general", "visitor") and not blank.signature.closed_since(learnt)
        if names_are_fixed and (missing := sorted(set(stage.features) - set(today.names))):
            return f"it needs the features {', '.join(missing)}, which this process lacks (restart it, if they are new)"
        for name in sorted(set(stage.features) & set(today.names)):
            then, now = stage.versions.get(name, 1), today.versions.get(name, 1)
            if then != now:
                return f"it learnt from version {then} of the feature {name}, which is now at version {now}"
    return None


def _without_scorer(cascade: Cascade, reason: str) -> Cascade:
    return replace(cascade, trained=replace(cascade.trained, no_scorer=reason))
