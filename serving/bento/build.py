"""`ltr bento`: lay out ltr's code and a workspace's models in a scratch folder, and have BentoML build that."""

import shutil
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import bentoml
import yaml
from pydantic import BaseModel

from ltr.errors import ClusterError, LtrError
from ltr.index.build.migration import require_live_index
from ltr.neural.packed import PACKED
from ltr.releases import read_release
from ltr.runtime.compiled_loops import COMPILED, copy_compiled
from ltr.serving.bento.packing import Packable, models_to_pack
from ltr.serving.bento.requirements import pinned_requirements
from ltr.serving.launch import ONE_THREAD, SERVICE
from ltr.serving.searcher import Searcher
from ltr.serving.worker import warm_up
from ltr.storage.atomic import new_version
from ltr.workspace import Workspace

NAME = "ltr-search"  # BentoML would take the tag ltr:latest for a module and its attribute
# BentoML's command reads its own before it imports ltr, which would have set it.
IMAGE_VARIABLES = ONE_THREAD | {"BENTOML_DO_NOT_TRACK": "true"}
_PACKAGE = PACKED.parents[1]
# The Bento is in its user's home, which Debian closes to others, such as the owner of a mounted workspace.
_SETUP_SCRIPT = '#!/bin/sh\nchmod a+rx "$BENTOML_HOME"\n'


class BuiltBento(BaseModel, frozen=True):
    tag: str
    path: Path
    models: list[str]
    requirements: list[str]
    notes: list[str]


def build_bento(workspace: Workspace, packages: Sequence[str]) -> BuiltBento:
    require_live_index(workspace)
    requirements = pinned_requirements(packages)
    models, notes = models_to_pack(workspace, read_release(workspace))
    with suppress(ClusterError):
        warm_up(Searcher(workspace.root))  # so that every loop which a service starts with is compiled
    with TemporaryDirectory(prefix="ltr-bento-") as scratch:
        context = Path(scratch)
        _lay_out(context / "ltr", models)
        _write_bentofile(context, requirements)
        tag = _build(context)
    names = [model.name for model in models]
    return BuiltBento(tag=tag, path=Path(bentoml.get(tag).path), models=names, requirements=requirements, notes=notes)


def _lay_out(package: Path, models: list[Packable]) -> None:
    shutil.copytree(_PACKAGE, package, ignore=shutil.ignore_patterns("__pycache__", "demo"))
    copy_compiled(package / COMPILED.relative_to(_PACKAGE))
    folder = package / PACKED.relative_to(_PACKAGE)
    folder.mkdir()
    # Written even with no models, since BentoML copies no empty folder.
    listing = "".join(f"{model.packed_name} {model.name}\n" for model in models)
    (folder / "contents.txt").write_text(listing, encoding="utf-8")
    for model in models:
        shutil.copytree(model.source, folder / model.packed_name)


def _write_bentofile(context: Path, requirements: list[str]) -> None:
    (context / "setup.sh").write_text(_SETUP_SCRIPT, encoding="utf-8")
    bentofile = {
        "name": NAME,
        "service": SERVICE,
        "include": ["/ltr/"],
        "python": {"packages": requirements, "lock_packages": False},
        "docker": {"system_packages": ["libgomp1"], "setup_script": "setup.sh"},  # LightGBM's wheel has no OpenMP
        "envs": [{"name": name, "value": value} for name, value in IMAGE_VARIABLES.items()],
    }
    (context / "bentofile.yaml").write_text(yaml.safe_dump(bentofile), encoding="utf-8")


def _build(context: Path) -> str:
    """In a process of its own, since BentoML changes the working folder and imports the service from it."""
    version = new_version()
    command = [sys.executable, "-m", "bentoml", "build", "--version", version]
    done = subprocess.run(command, cwd=context, capture_output=True, text=True, check=False)
    if done.returncode:
        raise LtrError(f"BentoML could not build the Bento: {(done.stdout + done.stderr).strip()[-500:]}")
    return f"{NAME}:{version}"
