"""Running a function over the parts of a job: in this process, in one for each core, or on Ray.

The caller cuts the parts, with no regard to how many workers there are, and gets the results in the parts' order. So
the outcome is the same wherever they ran.
"""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from typing import Any, TypeVar

from joblib.externals.loky import ProcessPoolExecutor

from ltr.runtime.cores import CORES
from ltr.runtime.portable import ONE_CORE, PARTS_A_WORKER, MapParts, Part, Portable, Result, started_ahead
from ltr.runtime.progress import note
from ltr.runtime.ray_tasks import ray_workers

IDLE_SECONDS = 60  # after which a process ends by itself, as it must if ltr was killed

Item = TypeVar("Item")


def workers(
    run: Callable[[Part], Result], portable: Portable[Part, Result], ray: str = "", processes: int = 0
) -> AbstractContextManager[MapParts[Part, Result]]:
    """`ray` is a cluster's address. Without one, `processes` is how many the job is large enough to repay starting.

    A `run` that frees the GIL and uses every core by itself needs none.
    """
    if ray:
        return ray_workers(portable, ray)
    if min(processes, CORES) > 1:
        return _local_workers(run, portable, min(processes, CORES))
    return nullcontext(partial(map, run))


def in_parts(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


@contextmanager
def _local_workers(
    run: Callable[[Part], Result], portable: Portable[Part, Result], count: int
) -> Iterator[MapParts[Part, Result]]:
    """Fresh processes, since OpenMP hangs after a fork. Unlike multiprocessing, loky reruns no user's script."""
    environment = ONE_CORE | {"PYTHONSAFEPATH": "1"}
    start = pickle.dumps(portable.start)
    pool = ProcessPoolExecutor(count, timeout=IDLE_SECONDS, initializer=_receive, initargs=[start], env=environment)
    has_failed = False

    def submit(part: Part) -> Any:
        if not has_failed:
            with suppress(RuntimeError):  # the pool is broken
                return pool.submit(_run_received, part)
        return None

    def map_parts(parts: Iterable[Part]) -> Iterator[Result]:
        nonlocal has_failed
        for part, future in started_ahead(((part, submit(part)) for part in parts), lambda: PARTS_A_WORKER * count):
            if future and future.exception() is None:
                yield future.result()
                continue
            # A fault of the job's own is raised from here, with its type and traceback.
            result = run(part)
            if not has_failed:
                note("A worker process failed, so this one does the rest")
            has_failed = True
            yield result

    try:
        yield map_parts
    finally:
        pool.shutdown(kill_workers=True)


_received: dict[str, Any] = {}  # in a worker process


def _receive(start: bytes) -> None:
    _received["start"] = start


def _run_received(part: object) -> object:
    if "run" not in _received:
        _received["run"] = pickle.loads(_received["start"])(lambda path: path)
    return _received["run"](part)
