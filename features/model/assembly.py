"""The one factory for the cascade: every caller gets its ranking from here."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from ltr.errors import DamagedError, InputError, LtrError
from ltr.features.events.live import Recorder
from ltr.features.events.log import EventLog
from ltr.features.events.shipping.spool import Spool
from ltr.features.events.shipping.visits import ClusterVisits
from ltr.features.matrix import compute_features
from ltr.features.model.model import Model
from ltr.index.cluster.index import ClusterIndex
from ltr.index.embedded.embedded import EmbeddedIndex
from ltr.index.interface import Index
from ltr.index.manifest import SUMMARY
from ltr.neural.encoder import Encoder
from ltr.ranking.cascade import Cascade, TrainedRankers
from ltr.ranking.context import Context, Visits
from ltr.ranking.fusion import Blend
from ltr.ranking.matches import Matcher
from ltr.ranking.reranker import Reranker
from ltr.ranking.retriever import Retriever, visitor_with
from ltr.ranking.rules import Rules
from ltr.releases import read_release
from ltr.runtime.cores import CORES
from ltr.workspace import Workspace


def assemble(
    workspace: Workspace, earlier: Cascade | None = None, threads: int = CORES, *, serving: bool = False
) -> Cascade:
    """The live cascade. What is missing or damaged is left out with its reason; only the index is essential.

    Parts of `earlier` that are still current are shared rather than loaded again. Only when `serving` may a cluster
    answer in part.
    """
    release, settings = read_release(workspace), workspace.settings
    if release.index is None:
        raise InputError(f"{workspace.root} has no index yet. Run `ltr index`.")
    current = (
        earlier and earlier.retriever.index.version == release.index and earlier.settings.cluster == settings.cluster
    )
    before = earlier.retriever.index if earlier else None
    timeout_ms = settings.cluster.timeout_ms if serving else None
    index = (
        earlier.retriever.index
        if earlier and current
        else open_index(workspace.indexes / release.index, before, timeout_ms)
    )

    encoder, problems = earlier.retriever.encoder if earlier else None, []
    if encoder is None or encoder.identity != index.signature.encoder:
        try:
            encoder = Encoder.of(index.signature.encoder, workspace.root) if index.signature.encoder else None
        except LtrError as error:
            encoder, problems = None, [f"vector search is off: {error}"]

    same_models = earlier and earlier.settings.models == settings.models
    retriever, least = (
        Retriever(index, encoder, settings, _visits_of(workspace)),
        settings.recall.min_similarity,
    )
    cascade = Cascade(
        retriever=retriever,
        matcher=Matcher(retriever, None if least == "auto" else least),
        rules=Rules(settings.rules, settings.catalog.timezone, index.signature),
        reranker=earlier.reranker if earlier and same_models else Reranker(settings.models, workspace.root, threads),
        trained=TrainedRankers(Blend(vector_weight=settings.recall.vector_weight)),
        settings=settings,
        problems=tuple(problems),
    )
    if release.model is None:
        reason = "no trained model is live; `ltr models` says why"
        return replace(cascade, trained=replace(cascade.trained, no_scorer=reason)) if release.moves else cascade
    try:
        return with_model(cascade, Model.read(workspace.models / release.model))
    except DamagedError as error:
        return replace(cascade, trained=replace(cascade.trained, no_scorer=f"{error}; run `ltr train`"))


def open_index(folder: Path, earlier: Index | None = None, timeout_ms: int | None = None) -> Index:
    return ClusterIndex(folder, timeout_ms) if (folder / SUMMARY).is_dir() else EmbeddedIndex(folder, earlier)


def recorder_of(workspace: Workspace) -> Recorder:
    return Spool(workspace.spool) if workspace.is_replica else EventLog(workspace.events).live


def _visits_of(workspace: Workspace) -> Visits:
    return ClusterVisits(workspace.settings.cluster) if workspace.is_replica else EventLog(workspace.events).visitors


def with_model(cascade: Cascade, model: Model | None) -> Cascade:
    """The same cascade around another model, or none. Raises DamagedError rather than misfeed one."""
    default = Blend(vector_weight=cascade.settings.recall.vector_weight)
    if model is None:
        return replace(cascade, trained=TrainedRankers(default))
    signature = cascade.retriever.index.signature
    model.require(signature)
    if signature.encoder and cascade.retriever.encoder is None:
        raise DamagedError(f"model {model.version} needs the encoder")
    blank = cascade.retriever.gather("")
    blank = replace(blank, context=Context(partial(visitor_with, {}, blank.index)))
    needed = {
        name
        for trees in model.parts.values()
        for subject, stage in trees.stages.items()
        if subject != "engine"  # whose names are the caller's
        for name in set(stage.features) - set(compute_features(blank, trees.history, subject).names)
    }
    if missing := ", ".join(sorted(needed)):
        raise DamagedError(
            f"model {model.version} needs features that this process lacks: {missing} (restart it, if they are new)"
        )
    return replace(cascade, trained=model.rankers(default))
