"""What every kind of worker shares: a function in the form that another process or machine can build again."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

# Workers run side by side, and a thread pool inside each would only fight them.
ONE_CORE = dict.fromkeys(["LOKY_MAX_CPU_COUNT", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"], "1")
PARTS_A_WORKER = 2  # under way at once, so that none waits and a huge job is never all in memory

Item = TypeVar("Item")
Part = TypeVar("Part")
Result = TypeVar("Result")
Locate = Callable[[Path], Path]  # from a path on the machine that has the workspace, to where its copy is
MapParts = Callable[[Iterable[Part]], Iterator[Result]]


@dataclass(frozen=True)
class Portable(Generic[Part, Result]):
    """`start` is pickled, and called once in each worker. It may read `files`, and nothing else of the workspace."""

    start: Callable[[Locate], Callable[[Part], Result]]
    files: Sequence[Path] = ()


def files_under(*folders: Path) -> list[Path]:
    return [path for folder in folders for path in sorted(folder.rglob("*")) if path.is_file()]


def started_ahead(started: Iterable[Item], count: Callable[[], int]) -> Iterator[Item]:
    """The same items, each given only when `count()` of them have been drawn and not yet given."""
    waiting: deque[Item] = deque()
    for item in started:
        waiting.append(item)
        while len(waiting) >= count():
            yield waiting.popleft()
    while waiting:
        yield waiting.popleft()
