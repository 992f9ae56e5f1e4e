"""A segment's arrays on disk. Each is written in pieces, and mapped so that workers share one copy."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import DTypeLike, NDArray

Append = Callable[[Any], object]


def load_array(folder: Path, name: str) -> NDArray[Any]:
    return np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r"))


@contextmanager
def growing_array(folder: Path, name: str, dtype: DTypeLike, *width: int) -> Iterator[Append]:
    """Yield a function that appends rows. The format leaves room in its header for any count of them."""
    rows = 0
    kind = np.dtype(dtype)
    with (folder / f"{name}.npy").open("wb") as file:

        def write_header() -> None:
            file.seek(0)
            npy.write_array_header_1_0(file, {"descr": kind.str, "fortran_order": False, "shape": (rows, *width)})

        def append(values: Any) -> None:
            nonlocal rows
            rows += len(values)
            file.write(np.asarray(values, kind).tobytes())

        write_header()
        yield append
        write_header()


@contextmanager
def growing_offsets(folder: Path, name: str) -> Iterator[Append]:
    """Yield a function that takes the sizes of further rows of a ragged array."""
    total = 0
    with growing_array(folder, name, np.int64) as append:

        def append_sizes(sizes: Any) -> None:
            nonlocal total
            ends = total + np.cumsum(sizes, dtype=np.int64)
            append(ends)
            if len(ends):
                total = ends[-1]

        append([0])
        yield append_sizes
