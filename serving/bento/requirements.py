"""What a Bento installs: only what a service or a replica imports, at the versions that are installed here."""

from collections.abc import Iterable
from importlib import metadata

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from ltr.errors import InputError

SERVING = (
    "anyascii",
    "bentoml",
    "cachetools",
    "charset-normalizer",
    "docutils",
    "faiss-cpu",
    "fastapi",
    "filelock",
    "httptools",
    "joblib",
    "lightgbm",  # for `explain`
    "lxml",
    "markdown-it-py",
    "mlflow-skinny",  # the client, with which a replica follows a server
    "numba",
    "numpy",
    "onnxruntime",
    "opencc",
    "opensearch-py",
    "orjson",
    "platformdirs",
    "polars",
    "prometheus-client",
    "pyarrow",
    "pybase64",
    "pydantic",
    "pyjwt",
    "pypinyin",
    "pystemmer",
    "pyyaml",
    "rank-bm25",
    "rapidfuzz",
    "regex",
    "rich",
    "rjieba",
    "scipy",
    "threadpoolctl",
    "tokenizers",
    "tomlkit",
    "uvloop; sys_platform != 'win32'",
)


def pinned_requirements(packages: Iterable[str] = ()) -> list[str]:
    """`packages` are the user's own additions."""
    installed = with_dependencies([*SERVING, *packages])
    return [f"{name}=={each.version}" for name, each in sorted(installed.items()) if name != "ltr"]


def with_dependencies(packages: Iterable[str]) -> dict[str, metadata.Distribution]:
    """By canonical name. What ltr itself requires is never followed: a user's package of features will name it."""
    found: dict[str, metadata.Distribution] = {}
    followed: set[tuple[str, str]] = set()
    waiting = _applying(map(_parsed, packages), extra="")
    while waiting:
        requirement = waiting.pop()
        name = canonicalize_name(requirement.name)
        found[name] = _installed(requirement)
        for extra in ["", *requirement.extras]:
            if name != "ltr" and (name, extra) not in followed:
                followed.add((name, extra))
                waiting += _applying(map(Requirement, found[name].requires or []), extra)
    return found


def _applying(requirements: Iterable[Requirement], extra: str) -> list[Requirement]:
    return [each for each in requirements if each.marker is None or each.marker.evaluate({"extra": extra})]


def _parsed(package: str) -> Requirement:
    try:
        requirement = Requirement(package)
    except InvalidRequirement:
        requirement = None
    if requirement is None or requirement.url:
        raise InputError(f"{package!r} is not the name of a package. Give one such as boto3.")
    version = _installed(requirement).version if _applying([requirement], extra="") else None
    if version and not requirement.specifier.contains(version, prereleases=True):
        raise InputError(f"A Bento pins what is installed, which is {requirement.name} {version} and not {package}.")
    return requirement


def _installed(requirement: Requirement) -> metadata.Distribution:
    try:
        return metadata.distribution(requirement.name)
    except metadata.PackageNotFoundError:
        name = requirement.name
        raise InputError(f"A Bento pins what is installed, and {name} is not. Run `pip install {name}`.") from None
