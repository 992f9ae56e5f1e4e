"""Compiling the few loops that numpy would need many passes for."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numba

from ltr.runtime.compiled_loops import register

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compiled on first use and kept on disk. It runs without the GIL, and checks no bounds."""
    return _compiled(function, fastmath=False)


def reordering_kernel(function: Function) -> Function:
    """The same, but it may add numbers up in another order, and so several at a time."""
    return _compiled(function, fastmath={"reassoc", "contract"})


def _compiled(function: Function, fastmath: bool | set[str]) -> Function:
    compiler = partial(numba.njit, function, nogil=True, error_model="numpy", fastmath=fastmath)
    try:
        dispatcher = compiler(cache=True)
    except RuntimeError:  # nowhere to keep it: every disk is read-only
        return cast(Function, compiler())
    register(dispatcher)
    return cast(Function, dispatcher)
