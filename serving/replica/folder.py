"""A replica's folder: a workspace that holds only copies, and the events that have yet to be sent."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from ltr.errors import InputError
from ltr.settings import SETTINGS_FILE
from ltr.storage.atomic import read_record, write_record
from ltr.storage.inventory import STATE_FOLDER
from ltr.workspace import REPLICA


class Following(BaseModel, frozen=True):
    format: Literal[1] = 1
    name: str = ""  # the registered model
    problem: str | None = None  # why it may be behind

    @classmethod
    def read(cls, root: Path) -> "Following":
        return read_record(root / STATE_FOLDER / REPLICA, cls, "start the replica in a new folder")

    def write(self, root: Path) -> None:
        write_record(root / STATE_FOLDER / REPLICA, self)


def claim(root: Path, name: str) -> None:
    """Never a workspace of the user's own, whose settings and models would be replaced."""
    following = Following.read(root).name
    if following == name:
        return
    if following and (root / SETTINGS_FILE).exists():  # otherwise it never started, as with a mistyped name
        raise InputError(f"{root} is a replica of {following}. Give each its own folder, with -C.")
    if not following and ((root / SETTINGS_FILE).exists() or (root / STATE_FOLDER).exists()):
        raise InputError(f"{root} is a workspace. A replica needs a folder of its own: name a new one with -C.")
    Following(name=name).write(root)
