"""A job's parts as Ray tasks, which Ray runs again if their worker or its node is lost.

The nodes share no disk with the workspace. A job's files go through the object store to a folder on each node.
"""

import os
import pickle
import shutil
import socket
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from cachetools import TTLCache, cached
from filelock import FileLock

from ltr import __version__
from ltr.errors import InputError, LtrError
from ltr.runtime.portable import ONE_CORE, PARTS_A_WORKER, MapParts, Part, Portable, Result, started_ahead
from ltr.runtime.progress import note

CHUNK_BYTES = 2**25  # of a file, so that one larger than the object store can pass through it
RETRIES = 10  # not for ever, since a part may itself be what ends its worker
CONNECT_SECONDS = 5
CLEAN_UP_SECONDS = 60
RECOUNT_SECONDS = 5  # nodes come and go

_READ_AT_IMPORT = {
    # Or Ray routes to a public DNS server to learn this machine's address, though it then goes by its node's.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # Or, under `uv run`, it uploads the current folder, which may be the workspace with its event log.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}

_Chunks = dict[Path, list[Any]]  # each file's, as Ray's references


@contextmanager
def ray_workers(portable: Portable[Part, Result], address: str) -> Iterator[MapParts[Part, Result]]:
    with _connected(address) as ray:
        job = uuid.uuid4().hex
        chunks = {path: [ray.put(chunk) for chunk in _chunks_of(path)] for path in portable.files}
        shared = ray.put((ray.put(pickle.dumps(portable.start)), ray.put(chunks)))
        options = {"max_retries": RETRIES, "scheduling_strategy": "SPREAD", "runtime_env": {"env_vars": ONE_CORE}}
        task = ray.remote(_version_checked(__version__)).options(name="ltr", **options)
        unfinished = set()

        @cached(TTLCache(1, RECOUNT_SECONDS))
        def at_once() -> int:
            if not (cores := int(ray.cluster_resources().get("CPU", 0))):
                note(f"Waiting for the Ray cluster at {address} to have a node with a CPU")
            return PARTS_A_WORKER * max(cores, 1)

        def submit(part: Part) -> Any:
            reference = task.remote(job, shared, pickle.dumps(part))
            unfinished.add(reference)
            return reference

        def map_parts(parts: Iterable[Part]) -> Iterator[Result]:
            for reference in started_ahead(map(submit, parts), at_once):
                result = _result_of(ray, reference, address)
                unfinished.remove(reference)
                yield result

        try:
            yield map_parts
        finally:
            with suppress(ray.exceptions.RayError):
                _clean_up(ray, job, list(unfinished), has_files=bool(chunks))


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    """A program that has connected to Ray by itself keeps its connection."""
    ray = _import_ray()
    if ray.is_initialized():
        yield ray
        return
    remedy = "Start it, or clear compute.ray in ltr.toml to work on this machine alone."
    host, _, port = address.rpartition(":")
    try:  # Ray itself would try for minutes
        socket.create_connection((host.strip("[]"), int(port)), CONNECT_SECONDS).close()
    except OSError as error:
        raise LtrError(f"Cannot reach the Ray cluster at {address} ({error.strerror or error}). {remedy}") from None
    try:
        try:
            ray.init(address, log_to_driver=False, logging_level="error")
        except (OSError, RuntimeError, ray.exceptions.RayError) as error:
            raise LtrError(
                f"Cannot join the Ray cluster at {address} ({error.__cause__ or error}). This machine must be one of "
                f"its nodes, with the same Ray, Python and token: `ray start --address={address}`."
            ) from None
        yield ray
    finally:
        ray.shutdown()  # which ends the job's workers, and frees its objects


def _import_ray() -> Any:
    before = {name: os.environ[name] for name in _READ_AT_IMPORT if name in os.environ}
    os.environ.update(_READ_AT_IMPORT)
    try:
        import ray
    except ImportError:
        raise InputError("compute.ray in ltr.toml needs Ray. Install it with: pip install 'ltr[ray]'") from None
    finally:
        for name in _READ_AT_IMPORT:
            del os.environ[name]
        os.environ.update(before)
    return ray


def _chunks_of(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(partial(file.read, CHUNK_BYTES), b"")


def _version_checked(wanted: str) -> Callable[..., bytes | str]:
    """Ray sends an inner function by value, so this one runs on a node with any ltr, or none. Text is a refusal."""

    def task(*arguments: Any) -> bytes | str:
        try:
            from ltr import __version__ as found
        except ImportError:
            return f"{socket.gethostname()} has no ltr"
        if found != wanted:
            return f"{socket.gethostname()} has ltr {found}"
        from ltr.runtime.ray_tasks import run_on_node

        return run_on_node(*arguments)

    return task


def _result_of(ray: Any, reference: Any, address: str) -> Any:
    try:
        reply = ray.get(reference)
    except ray.exceptions.RayError as error:
        if isinstance(cause := getattr(error, "cause", None), LtrError):
            raise cause from None
        raise LtrError(f"A task failed on the Ray cluster at {address}: {error}") from None
    if isinstance(reply, str):
        raise LtrError(f"Every node of the Ray cluster at {address} needs ltr {__version__}, but {reply}.")
    return pickle.loads(reply)


def _clean_up(ray: Any, job: str, unfinished: Sequence[Any], *, has_files: bool) -> None:
    """No task is cancelled, since Ray 2.61 ends this process if one finishes just as it is."""
    if not has_files:
        return
    if unfinished:  # one that is still running could write the folder again
        ray.wait(unfinished, num_returns=len(unfinished), timeout=CLEAN_UP_SECONDS)
    remove = ray.remote(remove_from_node)
    on_node = partial(ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy, soft=False)
    nodes = [node["NodeID"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    options = {"num_cpus": 0, "runtime_env": {"env_vars": ONE_CORE}}  # the same, so that an idle worker serves
    removals = [remove.options(scheduling_strategy=on_node(node), **options).remote(job) for node in nodes]
    ray.wait(removals, num_returns=len(removals), timeout=CLEAN_UP_SECONDS)


# The rest runs on the nodes.

_started: dict[str, Callable[[Any], Any]] = {}  # by job; only the latest


def run_on_node(job: str, shared: tuple[Any, Any], part: bytes) -> bytes:
    if job not in _started:
        ray = _import_ray()
        start, chunks = shared
        locate = partial(_located, _folder_of(job))
        _unpack(ray, ray.get(chunks), _folder_of(job))
        _started.clear()
        _started[job] = pickle.loads(ray.get(start))(locate)
    return pickle.dumps(_started[job](pickle.loads(part)))


def remove_from_node(job: str) -> None:
    _started.pop(job, None)
    shutil.rmtree(_folder_of(job), ignore_errors=True)


def _folder_of(job: str) -> Path:
    return Path(tempfile.gettempdir()) / f"ltr-job-{job}"


def _located(folder: Path, path: Path) -> Path:
    absolute = Path(os.path.normpath(path))  # so that no `..` leads out of the folder
    return folder / "files" / absolute.relative_to(absolute.anchor)


def _unpack(ray: Any, chunks: _Chunks, folder: Path) -> None:
    """The node's first worker does it. If that one is lost midway, the next starts over."""
    if not chunks:
        return
    folder.mkdir(0o700, exist_ok=True)
    with FileLock(folder / "lock"):
        if (folder / "whole").exists():
            return
        for path, references in chunks.items():
            target = _located(folder, path)
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("wb") as file:
                for reference in references:
                    file.write(ray.get(reference))
        (folder / "whole").touch()
