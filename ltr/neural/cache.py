"""Models are prepared once for a machine, and shared by its workspaces."""

import glob
import hashlib
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path
from tokenizers import Tokenizer

from ltr.errors import DamagedError, LtrError
from ltr.neural.network import MANIFEST, Network, NetworkKind, NetworkManifest, load_network, load_tokenizer
from ltr.runtime.processes import python_running
from ltr.runtime.progress import note
from ltr.storage.atomic import staged_folder

EXPORT_VERSION = 2


@dataclass(frozen=True)
class PreparedModel:
    manifest: NetworkManifest
    network: Network
    tokenizer: Tokenizer  # does not truncate


def load_model(name: str, kind: NetworkKind, root: Path) -> PreparedModel:
    """Load a hub name or a folder (which may be relative to `root`), preparing it on first use."""
    return _load(prepare(name, kind, root), kind)


def load_earlier_copy(name: str, kind: NetworkKind, weights: str) -> PreparedModel | None:
    """As it was converted before its folder was overwritten or removed, if this machine still has that."""
    for path in _cache_folder().glob(f"{glob.escape(Path(name).name)}-*/{MANIFEST}"):
        manifest = NetworkManifest.model_validate_json(path.read_bytes())
        if manifest.weights == weights and manifest.precision != "original":  # which would read the folder again
            return _load(path.parent, kind)
    return None


def _cache_folder() -> Path:
    return Path(os.environ.get("LTR_CACHE") or user_cache_path("ltr")) / "models"


def _load(folder: Path, kind: NetworkKind) -> PreparedModel:
    try:
        manifest = NetworkManifest.model_validate_json((folder / MANIFEST).read_bytes())
        return PreparedModel(manifest, load_network(folder, kind, manifest), load_tokenizer(folder))
    except Exception as error:  # onnxruntime and tokenizers raise plain Exceptions
        raise DamagedError(f"The prepared {kind} in {folder} is damaged ({error}). Delete that folder.") from None


def prepare(name: str, kind: NetworkKind, root: Path) -> Path:
    source = name
    contents = []
    if (local := root / Path(name).expanduser()).is_dir():
        source = str(local.resolve())
        contents = sorted((str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in local.rglob("*"))
    key = hashlib.sha256(repr((EXPORT_VERSION, kind, source, contents)).encode()).hexdigest()[:12]
    folder = _cache_folder() / f"{Path(name).name}-{key}"
    if folder.exists():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            note(f"Preparing {name} (once on this machine)")
            with staged_folder(folder) as staging:
                _export(source, kind, staging)
    return folder


def _export(source: str, kind: NetworkKind, folder: Path) -> None:
    command = python_running("ltr.neural.conversion", source, kind, folder)
    environment = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2]
        raise LtrError(f"Could not load the {kind} {source!r}. Check [models] in ltr.toml, and the network. {cause}")
