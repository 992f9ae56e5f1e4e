"""A dataset's cascade and features, as a worker with no workspace can put them together again."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Self

from ltr.features.feature_set import FeatureSet, load_features, module_file
from ltr.features.model.assembly import open_index, untrained_around
from ltr.features.model.tuned import BLIND_TO_HALF, Tuned
from ltr.index.manifest import MANIFEST, served_files
from ltr.neural.cache import PreparedModel, load_prepared
from ltr.neural.document_encoders import DocumentEncoder
from ltr.neural.encoder import Encoder
from ltr.neural.identity import EncoderIdentity, QueryVector, Stage
from ltr.ranking.cascade import Cascade
from ltr.ranking.context import Activity
from ltr.ranking.reranker import Reranker
from ltr.ranking.retriever import Retriever
from ltr.runtime.arrays import Floats
from ltr.runtime.portable import Locate, files_under
from ltr.settings import Settings
from ltr.training.data.dataset import Dataset


@dataclass(frozen=True)
class PortableCascade:
    """It knows no visitor's past, so it replays only requests that name nobody."""

    settings: Settings
    index: Path
    encoder: Path | None
    stages: Mapping[Stage, tuple[type[DocumentEncoder], Path]]
    query_vectors: Mapping[str, Floats]
    tuned: Tuned
    modules: list[Path | str]  # a file, or the name of one that is installed

    @classmethod
    def of(cls, data: Dataset) -> Self:
        retriever = data.cascade.retriever
        return cls(
            settings=data.cascade.settings,
            index=data.index_folder,
            encoder=retriever.encoder.prepared.folder if retriever.encoder else None,
            stages={stage: (type(each), each.prepared.folder) for stage, each in retriever.stages.items()},
            query_vectors=data.query_vectors,
            tuned=data.tuned,
            modules=[module_file(data.root, name) or name for name in data.features.modules],
        )

    def files(self) -> list[Path]:
        models = [folder for _, folder in self.stages.values()]
        models += [folder for name, folder in self.tuned.folders.items() if name in BLIND_TO_HALF]
        if self.encoder:
            models.append(self.encoder)
        index = [self.index / name for name in (MANIFEST, *served_files(self.index))]
        return [*index, *files_under(*models), *(each for each in self.modules if isinstance(each, Path))]

    def open_cascade(self, locate: Locate) -> Cascade:
        index = open_index(locate(self.index))
        signature = index.signature
        encoder = None
        if self.encoder and signature.encoder:
            model = load_prepared(locate(self.encoder), "encoder")
            encoder = _RemindedEncoder(model, signature.encoder, self.query_vectors)
        stages = {
            stage: kind(load_prepared(locate(folder), kind.kind), signature.stages[stage])
            for stage, (kind, folder) in self.stages.items()
        }
        retriever = Retriever(index, encoder, self.settings, _NoVisits(), stages)
        return untrained_around(retriever, Reranker(self.settings.models, Path(), threads=1), self.settings)

    def open_tuned(self, locate: Locate) -> Tuned:
        return replace(self.tuned, folders={name: locate(folder) for name, folder in self.tuned.folders.items()})

    def open_features(self, locate: Locate) -> FeatureSet:
        return load_features(Path(), [str(locate(each)) if isinstance(each, Path) else each for each in self.modules])


class _RemindedEncoder(Encoder):
    """Training has encoded the log's queries already."""

    def __init__(self, model: PreparedModel, identity: EncoderIdentity, vectors: Mapping[str, Floats]) -> None:
        super().__init__(model, identity)
        self._known_vectors = vectors

    def encode_query(self, text: str) -> QueryVector:
        known = self._known_vectors.get(text)
        return super().encode_query(text) if known is None else QueryVector(known, self.identity)


class _NoVisits:
    def before(self, moment: datetime, user_id: str | None, session_id: str | None) -> dict[str, Activity]:
        return {}
