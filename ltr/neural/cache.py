"""Models are prepared once for a machine, and shared by its workspaces."""

import glob
import hashlib
import os
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path
from tokenizers import Tokenizer

from ltr.errors import DamagedError, LtrError
from ltr.neural.network import MANIFEST, Network, NetworkKind, NetworkManifest, load_network, load_tokenizer
from ltr.neural.packed import is_bento, packed_model
from ltr.runtime.processes import python_running
from ltr.runtime.progress import note
from ltr.storage.atomic import staged_folder

EXPORT_VERSION = 4


@dataclass(frozen=True)
class PreparedModel:
    manifest: NetworkManifest
    network: Network
    tokenizer: Tokenizer  # does not truncate
    folder: Path


def load_model(name: str, kind: NetworkKind, root: Path, revision: str | None = None) -> PreparedModel:
    """Load a hub name, `name@commit` or a folder (which may be relative to `root`), preparing it on first use."""
    return load_prepared(prepare(name, kind, root, revision), kind)


def load_prepared(folder: Path, kind: NetworkKind) -> PreparedModel:
    try:
        manifest = NetworkManifest.read(folder)
        model = PreparedModel(manifest, load_network(folder, kind, manifest), load_tokenizer(folder), folder)
    except Exception as error:  # onnxruntime and tokenizers raise plain Exceptions
        raise DamagedError(f"The prepared {kind} in {folder} is damaged ({error}). Delete that folder.") from None
    if manifest.fault:
        note(f"{manifest.name} runs on torch, which is several times slower than ONNX. {manifest.fault}")
    return model


def earlier_copies(name: str) -> Iterator[Path]:
    """As it was converted before it changed or was removed, if this machine still has that."""
    for path in _cache_folder().glob(f"{glob.escape(Path(name).name)}-*/{MANIFEST}"):
        if NetworkManifest.read(path.parent).precision != "original":  # which would read the source again
            yield path.parent


def name_and_revision(name: str, root: Path) -> tuple[str, str | None]:
    if "@" not in name or _local(name, root).is_dir():
        return name, None
    bare, _, revision = name.rpartition("@")
    return bare, revision


def prepare(name: str, kind: NetworkKind, root: Path, revision: str | None = None) -> Path:
    """A revision in the name overrides `revision`. With neither, it is the hub's latest when first prepared."""
    if is_bento():
        return packed_model(kind, name)
    name, named_revision = name_and_revision(name, root)
    revision = named_revision or revision
    source = name
    contents = []
    if (local := _local(name, root)).is_dir():
        source = str(local.resolve())
        contents = sorted((str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in local.rglob("*"))

    def folder_for(wanted: str | None) -> Path:
        key = hashlib.sha256(repr((EXPORT_VERSION, kind, source, wanted, contents)).encode()).hexdigest()[:12]
        return _cache_folder() / f"{Path(name).name}-{key}"

    latest = folder_for(None)
    if revision and (latest / MANIFEST).exists() and NetworkManifest.read(latest).revision == revision:
        return latest
    folder = folder_for(revision)
    if folder.exists():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            note(f"Preparing {name} (once on this machine)")
            with staged_folder(folder) as staging:
                _export(source, kind, staging, revision)
    return folder


def _local(name: str, root: Path) -> Path:
    return root / Path(name).expanduser()


def _cache_folder() -> Path:
    return Path(os.environ.get("LTR_CACHE") or user_cache_path("ltr")) / "models"


def _export(source: str, kind: NetworkKind, folder: Path, revision: str | None) -> None:
    command = python_running("ltr.neural.conversion", source, kind, folder, revision or "")
    environment = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2]
        raise LtrError(f"Could not load the {kind} {source!r}. Check [models] in ltr.toml, and the network. {cause}")
