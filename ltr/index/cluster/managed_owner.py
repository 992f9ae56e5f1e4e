"""Which workspace loads an index. Another that names it, such as a copy for staging, would replace its documents."""

import secrets
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from ltr.errors import InputError
from ltr.index.cluster.client import Cluster
from ltr.settings import SETTINGS_FILE
from ltr.storage.atomic import read_record, write_record
from ltr.workspace import Folder, Workspace


class Identity(BaseModel, frozen=True):
    """It moves with the workspace, and a copy has it too."""

    format: Literal[1] = 1
    key: str = Field(default_factory=lambda: secrets.token_hex(8))


class Owner(BaseModel, frozen=True):
    key: str
    folder: Path


def notes_of(index: str) -> str:
    return f"{index}-notes"


def claim(workspace: Folder, cluster: Cluster, index: str) -> None:
    identity = read_record(workspace.identity, Identity, "delete it and run `ltr index --take-over`")
    ours = Owner(key=identity.key, folder=workspace.root)
    notes = notes_of(index)
    if found := cluster.call("GET", f"/{notes}/_doc/owner", allow=[404]):
        if (owner := Owner.model_validate(found["_source"])) == ours:
            return
        is_a_copy = (owner.folder / SETTINGS_FILE).exists() and not owner.folder.samefile(workspace.root)
        if owner.key != ours.key or is_a_copy:
            raise InputError(
                f"The cluster's {index} is loaded by another workspace, at {owner.folder}. Give cluster.index another "
                "name or, to replace that one's documents with these, run `ltr index --take-over`."
            )
    write_record(workspace.identity, identity)
    definition = {"settings": {"auto_expand_replicas": "0-1"}, "mappings": {"enabled": False}}
    cluster.call("PUT", f"/{notes}", definition, allow=[400])
    cluster.call("PUT", f"/{notes}/_doc/owner", ours.model_dump(mode="json"))


def disown(workspace: Workspace) -> None:
    """The next workspace to load the index owns it."""
    if (chosen := workspace.settings.cluster).attach or not chosen.hosts:
        raise InputError("--take-over is for an index that ltr loads into a cluster, and ltr.toml names none.")
    Cluster(chosen.hosts).call("DELETE", f"/{notes_of(chosen.index)}/_doc/owner", allow=[404])
