"""A Bento's requirements in an empty environment with no model hub: its size, its start, and every kind of request.

python -m benchmarks.image WORKSPACE, on a trained workspace with an encoder and a cross-encoder. It serves a copy.
"""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import psutil
import typer

from benchmarks.service import server
from ltr import Pipeline
from ltr.serving.bento.build import IMAGE_VARIABLES
from ltr.serving.bento.requirements import with_dependencies

ADMIN_KEY = "for-the-benchmark"
EDIT_SECONDS = 120
MEGABYTE = 1e6


def main(workspace: Path, query: str = "space adventure") -> None:
    with TemporaryDirectory(prefix="ltr-image-") as scratch:
        work = Path(scratch)
        os.environ["BENTOML_HOME"] = str(work / "bentoml")
        copy = shutil.copytree(workspace, work / "workspace")
        bento = Pipeline(copy).bento()
        venv = install(bento.path / "env" / "python" / "requirements.txt", work / "venv")
        report_sizes(venv, bento.path, len(bento.requirements))

        command = [str(venv / "bin" / "bentoml"), "serve", str(bento.path), "--host", "127.0.0.1"]
        variables = IMAGE_VARIABLES | {"LTR_WORKSPACE": str(copy), "LTR_ADMIN_KEY": ADMIN_KEY, "PYTHONPATH": ""}
        variables |= {"HF_HUB_OFFLINE": "1", "HF_HOME": str(work / "hub"), "LTR_CACHE": str(work / "cache")}
        # The Bento's compiled loops are no use to numba on another kind of processor.
        for start, processor in {"another processor": {"NUMBA_CPU_NAME": "generic"}, "this processor": {}}.items():
            began = time.perf_counter()
            with server(command, **variables, **processor, NUMBA_CACHE_DIR=str(work / start)) as running:
                seconds = time.perf_counter() - began
                print(f"Ready in {seconds:.1f} s ({processor_seconds(running.pid):.1f} s of processor) as on {start}")
                running.client.headers["authorization"] = f"Bearer {ADMIN_KEY}"
                if not processor:
                    ask_everything(running.client, query)
                    edit(running.client)
        assert not (work / "hub").exists() and not (work / "cache").exists(), "it looked for a model"


def install(requirements: Path, venv: Path) -> Path:
    """As the Bento's Dockerfile does."""
    uv = [sys.executable, "-m", "uv", "--quiet", "--no-cache"]
    subprocess.run([*uv, "venv", "--python", sys.executable, venv], check=True)
    subprocess.run([*uv, "pip", "install", "--python", venv, "--compile-bytecode", "-r", requirements], check=True)
    return venv


def report_sizes(venv: Path, bento: Path, pinned: int) -> None:
    everything = with_dependencies(metadata.requires("ltr") or [])  # with no extra
    full = size_of(Path(str(file.locate())) for each in everything.values() for file in each.files or [])
    requirements = size_of(venv.rglob("*"))
    own = size_of(bento.rglob("*"))
    installed = len(list(venv.glob("lib/*/site-packages/*.dist-info")))
    print(f"ltr's dependencies: {full / MEGABYTE:,.0f} MB in {len(everything)} packages, with no model")
    print(f"The Bento's: {requirements / MEGABYTE:,.0f} MB in {installed} packages, of which {pinned} are pinned")
    print(f"The Bento itself, with its models: {own / MEGABYTE:,.0f} MB")
    print(f"Both, over ltr's dependencies: {(requirements + own) / full:.3f}")


def size_of(paths: Iterable[Path]) -> int:
    files = {os.path.normpath(path) for path in paths if path.is_file() and not path.is_symlink()}
    return sum(Path(file).stat().st_size for file in files)


def processor_seconds(pid: int) -> float:
    parent = psutil.Process(pid)
    return sum(sum(each.cpu_times()[:4]) for each in [parent, *parent.children(recursive=True)])


def post(client: httpx.Client, path: str, **body: Any) -> Any:
    return client.post(path, json=body).raise_for_status().json()


def ask_everything(client: httpx.Client, query: str) -> None:
    for ranker in ("lambdamart", "cross-encoder", "vector"):
        reply = post(client, "/search", query=query, ranker=ranker, explain=True)
        assert reply["ranker"] == ranker and reply["hits"] and not reply["degraded"], reply["degraded"]
        print(f"{ranker}: {reply['hits'][0]['fields']}")
    first = reply["hits"][0]["id"]
    post(client, "/feedback", search_id=reply["search_id"], doc_id=first, action="click")
    assert post(client, "/similar", id=first)["hits"]
    assert post(client, "/suggest", query=query[:3])["suggestions"]
    assert client.get("/insights").raise_for_status().json()["top"]


def edit(client: httpx.Client) -> None:
    title = "A lighthouse keeper teaches penguins to knit"
    column = client.get("/info").json()["title"]
    began = time.perf_counter()
    client.put("/documents/new-in-the-benchmark", json={column: title}).raise_for_status()
    while post(client, "/search", query=title, ranker="vector")["hits"][0]["id"] != "new-in-the-benchmark":
        assert time.perf_counter() - began < EDIT_SECONDS, "the edit did not go live"
        time.sleep(0.5)
    print(f"A new document was found by its vector after {time.perf_counter() - began:.1f} s")


if __name__ == "__main__":
    typer.run(main)
