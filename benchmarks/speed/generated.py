"""Large catalogs and logs, generated from the movies. No figure from them says anything about ranking quality."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet

from benchmarks.workspaces import STEADY_VISITORS
from ltr.catalog.documents import ID
from ltr.catalog.setup import write_settings
from ltr.demo.visitors import simulate
from ltr.features.model.assembly import assemble
from ltr.features.model.model import Model
from ltr.index.build.update import update_index
from ltr.index.manifest import IndexManifest
from ltr.ranking.messages import SearchRequest
from ltr.releases import promote, read_release
from ltr.storage.atomic import new_version, staged_folder
from ltr.workspace import Workspace

PART_ROWS = 25_000
NOISE = 0.3  # about the length of the random vector that is added to a cross's
CATALOG = "catalog.parquet"


def large_workspace(movies: Workspace, folder: Path, size: int) -> Workspace:
    """With the movies' model, which reads the same features."""
    if not (folder / CATALOG).exists():
        folder.mkdir(exist_ok=True)
        parts = (part.to_arrow() for part in _catalog(movies, size))
        first = next(parts)
        unfinished = folder / "unfinished"
        with pyarrow.parquet.ParquetWriter(unfinished, first.schema, compression="lz4", use_dictionary=False) as writer:
            for part in chain([first], parts):
                writer.write_table(part)
        unfinished.rename(folder / CATALOG)
    columns = movies.settings.catalog.stored | {"vector": "vector", "lot": "number", "draw": "number"}
    catalog = movies.settings.catalog.model_copy(update={"path": CATALOG, "columns": columns})
    api = movies.settings.api.model_copy(update={"filters": [*movies.settings.api.filters, "lot", "draw"]})
    write_settings(folder, movies.settings.model_copy(update={"catalog": catalog, "api": api}))
    workspace = Workspace.open(folder)
    index = read_release(workspace).index or update_index(workspace).index
    signature = IndexManifest.read(workspace.indexes / index).signature
    if not (signature.own_vectors and signature.own_vectors.searched):
        raise SystemExit("The generated vectors were not taken for the encoder's.")
    model = live_model(movies)
    version = new_version()
    shutil.rmtree(workspace.models, ignore_errors=True)
    with staged_folder(workspace.models / version) as stored:
        replace(model, manifest=model.manifest.model_copy(update={"signature": signature})).write(stored)
    promote(workspace, version, "copied by the benchmark")
    return workspace


def live_model(workspace: Workspace) -> Model:
    return Model.read(workspace.models / str(read_release(workspace).model))


def _catalog(movies: Workspace, size: int) -> Iterator[pl.DataFrame]:
    """The films themselves, then crosses of two: their words mixed, and their vectors mixed and perturbed.

    `lot` follows the first film, so a filter on it keeps clusters of vectors; `draw` is random.
    """
    index = assemble(movies).retriever.index
    random = np.random.default_rng(0)
    films = index.sample(len(index), seed=0)
    vectors = index.vectors_of(films[ID].to_list())
    for start in range(0, size, PART_ROWS):
        numbers = np.arange(start, min(start + PART_ROWS, size))
        crossed = numbers >= films.height
        first = np.where(crossed, random.integers(films.height, size=len(numbers)), numbers)
        second = np.where(crossed, random.integers(films.height, size=len(numbers)), numbers)
        weights = random.uniform(0.1, 0.9, (len(numbers), 1))
        noise = random.standard_normal((len(numbers), vectors.shape[1]), np.float32) * NOISE / vectors.shape[1] ** 0.5
        mixed = (vectors[first] + crossed[:, None] * (weights * vectors[second] + noise)).astype(np.float32)
        one, other = films[first], films[second]
        yield one.with_columns(
            title=pl.when(pl.Series(crossed)).then(_mixed_words(one["title"], other["title"], 0.7)).otherwise("title"),
            body=pl.when(pl.Series(crossed)).then(_mixed_words(one["body"], other["body"], 0.65)).otherwise("body"),
            characters=other["characters"],
            id=pl.when(pl.Series(crossed)).then(pl.format("g{}", pl.Series(numbers))).otherwise(ID),
            lot=pl.Series(first % 100),
            draw=pl.Series(random.integers(10_000, size=len(numbers))),
            vector=pl.Series(mixed / np.linalg.norm(mixed, axis=1, keepdims=True)),
        ).drop(ID)


def _mixed_words(one: pl.Series, other: pl.Series, share: float) -> pl.Expr:
    """The first `share` of one text's words, then the rest of the other's."""
    ours = pl.lit(one).str.split(" ")
    theirs = pl.lit(other).str.split(" ")
    head = ours.list.head((ours.list.len() * share).ceil().cast(int))
    tail = theirs.list.tail((theirs.list.len() * (1 - share)).ceil().cast(int))
    return pl.concat_list(head, tail).list.join(" ")


def large_log(movies: Workspace, truth: pl.DataFrame, path: Path, searches: int) -> Path:
    """Simulated visitors, with ids, on BM25's pages for 28 days."""
    if not path.exists():
        cascade = assemble(movies)
        pages = cache(lambda query: [hit.id for hit in cascade.search(SearchRequest(query=query, ranker="bm25")).hits])
        simulate([pages], truth, searches, STEADY_VISITORS).write_csv(path.with_suffix(".part"))
        path.with_suffix(".part").rename(path)
    return path
