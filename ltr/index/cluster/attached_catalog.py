"""A user's own index as the catalog: a first guess at its roles, and a copy of it to take statistics from."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path
from urllib.parse import urlsplit

import polars as pl
from pydantic import ValidationError

from ltr.catalog.documents import ID, schema_of
from ltr.catalog.guess import CatalogGuess, infer_catalog
from ltr.errors import InputError
from ltr.index.cluster import knn
from ltr.index.cluster.attached_layout import DATES, NUMBERS, TEXTS, Field, mapped_fields, values_of, wanted_fields
from ltr.index.cluster.client import Cluster, Json
from ltr.index.cluster.place import attached_fields
from ltr.runtime.progress import track
from ltr.settings import ClusterSettings, Role, Settings, describe
from ltr.storage.batches import write_parquet

SAMPLE = 2000  # documents
PART = 20_000  # documents


def guess_attached(address: str) -> tuple[ClusterSettings, CatalogGuess]:
    """`address` is a node's, followed by the index's name."""
    host, _, index = address.rstrip("/").rpartition("/")
    if not urlsplit(address).path.strip("/"):
        raise InputError("Put the index's name after the cluster's address, as in https://search:9200/products.")
    try:
        chosen = ClusterSettings(hosts=[host], index=index, attach=True)
    except ValidationError as error:
        raise InputError(describe(error)) from None
    cluster = Cluster(chosen.hosts)
    fields = mapped_fields(cluster, index)
    roles = {name: role for name, field in fields.items() if (role := _role_by_mapping(field)) != "ignored"}
    hits = cluster.call("POST", f"/{index}/_search", {"size": SAMPLE} | wanted_fields(roles))["hits"]["hits"]
    if not hits:
        raise InputError(f"{index} has no documents to learn its fields' roles from.")
    guess = _guess_from_sample(_frame(hits, roles), index)
    columns = {name: role if fields[name].allows(role) else roles[name] for name, role in guess.columns.items()}
    usable = [name for name, role in columns.items() if role == guess.columns[name]]
    public = [name for name in guess.public if name in usable]
    quality = [name for name in guess.quality if name in usable]
    shown = [name for name in guess.fields if name in usable]
    return chosen, replace(guess, columns=columns, fields=shown, public=public, quality=quality)


def _guess_from_sample(sample: pl.DataFrame, index: str) -> CatalogGuess:
    single = [
        name
        for name, kind in sample.schema.items()
        if kind == pl.List(pl.String) and sample[name].list.len().max() == 1
    ]
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / f"{index}.parquet"
        write_parquet(file, sample.with_columns(pl.col(single).list.first()))
        return infer_catalog(file, ID)


def read_attached(settings: Settings) -> Iterator[tuple[pl.DataFrame, pl.Series]]:
    """Its documents in parts, each with where its rows are from."""
    cluster = Cluster(settings.cluster.hosts)
    roles = settings.catalog.stored
    index = settings.cluster.index
    attached_fields(cluster, settings)
    total = cluster.call("GET", f"/{index}/_count")["count"]
    hits = iter(track(cluster.scan(index, wanted_fields(roles)), f"Reading {index}", total))
    part = _frame(islice(hits, PART), roles)
    yield part, pl.repeat(index, part.height, eager=True)  # even if it is empty
    while (part := _frame(islice(hits, PART), roles)).height:
        yield part, pl.repeat(index, part.height, eager=True)


def _frame(hits: Iterable[Json], roles: Mapping[str, Role]) -> pl.DataFrame:
    schema = schema_of(dict(roles))
    rows = [{ID: hit["_id"]} | values_of(hit, roles) for hit in hits]
    with_dates_as_numbers = {name: pl.Int64 if kind == pl.Datetime else kind for name, kind in schema.items()}
    return pl.DataFrame(rows, with_dates_as_numbers).cast(schema)


def _role_by_mapping(field: Field) -> Role:
    roles: dict[Role, tuple[str, ...]] = {
        "text": TEXTS,
        "number": NUMBERS,
        "date": DATES,
        "vector": (*knn.FIELD_TYPES,),
    }
    for role, kinds in roles.items():
        if field.kind in kinds:
            return role if field.allows(role) else "ignored"
    return "keyword" if field.allows("keyword") else "ignored"
