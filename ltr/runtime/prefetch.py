"""Asking for memory before a compiled loop needs it.

A search reads a few hundred scattered rows of the index, and would otherwise wait for each in turn.
"""

from typing import Any

import numpy as np
import numpy.typing as npt
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ltr.runtime.kernels import kernel

AHEAD = 6  # rows; about as many as arrive while one is awaited
_CACHE_LINE = 64  # bytes
_MOST_BYTES = 1024  # the processor follows a longer run by itself
_READ, _KEEP_NEAR, _DATA = 0, 3, 1  # the arguments of llvm.prefetch


@kernel
def prefetch(array: npt.NDArray[Any], start: int, end: int) -> None:
    """`array[start:end]` will be read soon. It is only a hint, so no address can fault."""
    row_bytes = array.strides[0]
    first = np.int64(array.ctypes.data) + start * row_bytes
    for offset in range(0, min((end - start) * row_bytes, _MOST_BYTES), _CACHE_LINE):
        _prefetch_line(first + offset)


def _define_prefetch_line(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = ir.IntType(8).as_pointer()
        number = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(function, [builder.inttoptr(arguments[0], pointer), *map(number, (_READ, _KEEP_NEAR, _DATA))])

    return types.void(types.int64), generate


_prefetch_line: Any = intrinsic(_define_prefetch_line)
