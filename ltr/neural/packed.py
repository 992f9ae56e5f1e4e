"""The converted models that `ltr bento` packs beside ltr's code. A Bento has no torch, so it uses no others."""

import hashlib
from pathlib import Path

from ltr.errors import LtrError

PACKED = Path(__file__).with_name("packed_models")  # only a Bento has this folder


class NotPackedError(LtrError):
    def __init__(self, kind: str, name: str) -> None:
        super().__init__(f"This Bento lacks the {kind} {name}. Run `ltr bento` where ltr trains, and deploy that one.")


def is_bento() -> bool:
    return PACKED.is_dir()


def packed_name(kind: str, key: str) -> str:
    """An encoder's key is its weights, as an index records them. A cross-encoder's is its name in ltr.toml."""
    return f"{kind}-{hashlib.sha256(key.encode()).hexdigest()[:12]}"


def packed_model(kind: str, name: str, weights: str | None = None) -> Path:
    folder = PACKED / packed_name(kind, weights or name)
    if not folder.is_dir():
        raise NotPackedError(kind, f"{name} (weights {weights})" if weights else name)
    return folder
