"""Which features a model is trained with: ltr's own, and those of the user's modules."""

import importlib
import pkgutil
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from types import ModuleType

import numpy as np

from ltr.errors import FeatureError
from ltr.features import definitions
from ltr.features.history import History
from ltr.features.registry import Column, Description, Feature
from ltr.ranking.candidates import Candidates


@dataclass(frozen=True)
class FeatureSet:
    features: tuple[Feature, ...]
    modules: tuple[str, ...] = ()  # the user's, as ltr.toml names them

    def describe(self, name: str) -> Description | None:
        return next(filter(None, (each.describe(name) for each in self.features)), None)


@cache
def built_in() -> FeatureSet:
    names = [f"{definitions.__name__}.{each.name}" for each in pkgutil.iter_modules(definitions.__path__)]
    return FeatureSet(tuple(each for name in names for each in _features_in(importlib.import_module(name))))


def load_features(root: Path, modules: Sequence[str]) -> FeatureSet:
    """A file is run afresh each time, so a notebook or a running service gets it as it is now."""
    features = dict.fromkeys(built_in().features)
    for name in modules:
        with _blamed(f"the feature module {name} does not load"):
            path = module_file(root, name)
            found = _features_in(_run_file(path) if path else importlib.import_module(name))
        if not found:
            raise FeatureError(f"the feature module {name} has no function marked @feature")
        features |= dict.fromkeys(_guarded(each, name) for each in found if each not in features)
    return FeatureSet(tuple(features), tuple(modules))


def module_file(root: Path, name: str) -> Path | None:
    """None for a module that is installed."""
    path = root / Path(name.removesuffix(".py") + ".py").expanduser()
    return path if name.endswith(".py") or path.is_file() else None


def _run_file(path: Path) -> ModuleType:
    """Under a name of its own, since a user's `features.py` must hide nothing."""
    module = ModuleType(f"ltr_user_features_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # where dataclasses look for it
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


def _features_in(module: ModuleType) -> list[Feature]:
    return [each for each in vars(module).values() if isinstance(each, Feature)]


def _guarded(feature: Feature, module: str) -> Feature:
    """A fault in it costs one request its trees, and not its answer."""

    def definition(candidates: Candidates, history: History) -> Iterator[Column]:
        with _blamed(f"the feature {feature.definition.__name__} of {module} failed"):
            for name, values, trend in feature.definition(candidates, history):
                yield Column(name, np.broadcast_to(np.asarray(values, np.float32), len(candidates)), trend)

    return replace(feature, definition=definition)


@contextmanager
def _blamed(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the user's code may raise anything
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [frame for frame in frames if frame.filename != __file__ and Path(frame.filename).is_file()]
        where = f", at {Path(theirs[0].filename).name} line {theirs[0].lineno}" if theirs else ""
        raise FeatureError(f"{what} ({type(error).__name__}: {error}{where})") from error
