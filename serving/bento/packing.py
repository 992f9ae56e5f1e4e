"""Which converted models go into a Bento."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ltr.errors import InputError, LtrError
from ltr.index.manifest import IndexManifest
from ltr.index.signature import Signature
from ltr.neural.cache import prepare
from ltr.neural.document_encoders import ENCODERS
from ltr.neural.identity import EncoderIdentity
from ltr.neural.network import NetworkKind, NetworkManifest
from ltr.neural.packed import packed_name
from ltr.neural.pinning import identified_folder, identify
from ltr.releases import Release
from ltr.serving.bento.needs import encoders_of
from ltr.workspace import Workspace


@dataclass(frozen=True)
class Packable:
    kind: NetworkKind
    name: str
    source: Path
    packed_name: str


def models_to_pack(workspace: Workspace, release: Release) -> tuple[list[Packable], list[str]]:
    """Those of the live index, the staged one and ltr.toml; and if they can be had, those that a rollback needs.

    Also returns a note for each that was left out.
    """
    signatures = [_signature(workspace, index) for index in (release.index, release.staged_index) if index]
    encoders = [encoder for signature in signatures for encoder in encoders_of(signature)]
    encoders += _named_in_settings(workspace, latest=signatures[-1])
    models = [_encoder(kind, identity, workspace.root) for kind, identity in encoders]
    if name := workspace.settings.models.cross_encoder:
        models.append(_packable("cross-encoder", name, prepare(name, "cross-encoder", workspace.root), key=name))

    notes = []
    for index in filter(None, [release.standby_index, release.earlier_index]):
        try:
            for kind, identity in encoders_of(_signature(workspace, index)):
                models.append(_encoder(kind, identity, workspace.root))
        except LtrError as error:
            notes.append(f"this Bento cannot go back to index {index}: {error}")
    return list({model.packed_name: model for model in models}.values()), notes


def _signature(workspace: Workspace, index: str) -> Signature:
    return IndexManifest.read(workspace.indexes / index).signature


def _named_in_settings(workspace: Workspace, latest: Signature) -> Iterator[tuple[NetworkKind, EncoderIdentity]]:
    """As the next `ltr index` would take them."""
    models = workspace.settings.models
    if models.encoder:
        earlier = latest.encoder.stock if latest.encoder else None
        yield "encoder", identify(models.encoder, "encoder", workspace.root, earlier)
    for stage, encoder in ENCODERS.items():
        if name := getattr(models, stage):
            yield encoder.kind, identify(name, encoder.kind, workspace.root, latest.stages.get(stage))


def _encoder(kind: NetworkKind, identity: EncoderIdentity, root: Path) -> Packable:
    return _packable(kind, identity.name, identified_folder(identity, kind, root), key=identity.weights)


def _packable(kind: NetworkKind, name: str, folder: Path, key: str) -> Packable:
    manifest = NetworkManifest.read(folder)
    if manifest.precision == "original":
        raise InputError(
            f"The {kind} {name} runs only on torch, which a Bento leaves out. It could not be converted to ONNX "
            f"({manifest.fault}). Name another under [models] in ltr.toml, or serve with `ltr serve`."
        )
    return Packable(kind, name, folder, packed_name(kind, key))
