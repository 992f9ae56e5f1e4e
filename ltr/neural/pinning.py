"""An index keeps the very model that it was built with, whatever becomes of that model's name."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ltr.errors import DamagedError, LtrError
from ltr.neural.cache import PreparedModel, earlier_copies, load_prepared, name_and_revision, prepare
from ltr.neural.identity import EncoderIdentity
from ltr.neural.network import NetworkKind, NetworkManifest
from ltr.neural.packed import is_bento, packed_model
from ltr.workspace import Folder

TUNED_ENCODER = "encoder"  # its folder in a stored model


def identify(
    name: str,
    kind: NetworkKind,
    root: Path,
    earlier: EncoderIdentity | None = None,
    prefixes: tuple[str, str] = ("", ""),
) -> EncoderIdentity:
    """What `name` in ltr.toml stands for. It stays at the revision of `earlier` for as long as that can be had.

    `prefixes`, for queries and for documents, replace the model's own prompts.
    """
    bare_name, _ = name_and_revision(name, root)
    folder = None
    if earlier and earlier.name == bare_name and earlier.revision:
        with suppress(LtrError):
            folder = prepare(name, kind, root, earlier.revision)
    manifest = NetworkManifest.read(folder or prepare(name, kind, root))
    return EncoderIdentity(
        name=bare_name,
        weights=manifest.weights,
        query_prefix=prefixes[0] or manifest.query.prompt,
        document_prefix=prefixes[1] or manifest.document.prompt,
        revision=manifest.revision,
    )


def load_identified(wanted: EncoderIdentity, kind: NetworkKind, root: Path) -> PreparedModel:
    if wanted.tuned_from:
        # The newest model's first, and last that of a tuning under way. Any may be damaged, or be going.
        for folder in sorted(Folder(root).models.glob(f"*/{TUNED_ENCODER}"), reverse=True):
            with suppress(OSError, ValueError, DamagedError):
                if NetworkManifest.read(folder).weights == wanted.weights:
                    return load_prepared(folder, kind)
        raise DamagedError(f"No stored model has the encoder that was tuned from {wanted.name}. Run `ltr index`.")
    return load_prepared(identified_folder(wanted, kind, root), kind)


def identified_folder(wanted: EncoderIdentity, kind: NetworkKind, root: Path) -> Path:
    """Of the converted model with those very weights, for an encoder that was not tuned."""
    if is_bento():
        return packed_model(kind, wanted.name, wanted.weights)
    fault: LtrError = DamagedError(f"{wanted.name} has changed since the index was built. Run `ltr index`.")
    try:
        found = _first_with(wanted.weights, [prepare(wanted.name, kind, root, wanted.revision)])
    except LtrError as error:
        found = None
        fault = error
    if found := found or _first_with(wanted.weights, earlier_copies(wanted.name)):
        return found
    raise fault


def _first_with(weights: str, folders: Iterable[Path]) -> Path | None:
    return next((folder for folder in folders if NetworkManifest.read(folder).weights == weights), None)
