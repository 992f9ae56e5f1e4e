"""Compiling the few loops that numpy would need many passes for."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compiled on first use and kept on disk. It runs without the GIL, and checks no bounds."""
    compiler = partial(numba.njit, function, nogil=True, error_model="numpy")
    try:
        return cast(Function, compiler(cache=True))
    except RuntimeError:  # nowhere to keep it: every disk is read-only
        return cast(Function, compiler())
