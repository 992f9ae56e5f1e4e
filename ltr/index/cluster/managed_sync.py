"""Bringing the cluster into step with an index version. Whatever is cut short, the next run finishes.

A note in the cluster says which versions it holds and which documents are in doubt. If it names the live version,
only the difference is sent. Otherwise a new index is loaded, and its aliases are moved in one step.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import polars as pl
from pydantic import BaseModel

from ltr.catalog.documents import ID
from ltr.errors import ClusterError, DamagedError, InputError
from ltr.index.cluster.client import MAX_REQUEST_BYTES, Cluster, Json
from ltr.index.cluster.index_summary import IndexSummary, place_of
from ltr.index.cluster.managed_layout import ManagedLayout
from ltr.index.cluster.managed_owner import claim, notes_of
from ltr.index.cluster.stored_tokens import Packing
from ltr.index.embedded.embedded import EmbeddedIndex
from ltr.index.manifest import SUMMARY, IndexManifest
from ltr.releases import read_release
from ltr.runtime.progress import track
from ltr.storage.atomic import new_version
from ltr.workspace import Folder

CHUNK = 2000  # documents
MOST_REFUSED = 0.01  # of a catalog; more is a fault of the whole load
MAX_ID_BYTES = 512


class Note(BaseModel, frozen=True):
    index: str
    versions: list[str]  # it holds each of these, but for `doubtful`
    doubtful: list[str] = []


@contextmanager
def synced(
    workspace: Folder, version: str, earlier: EmbeddedIndex | None, *, staged: bool = False
) -> Iterator[dict[str, str]]:
    """Yields why the cluster refused each document that it did. The caller points at `version` meanwhile.

    A `staged` version is loaded beside the live one, and does not get the alias that the user named.
    """
    folder = workspace.indexes / version
    place = place_of(folder)
    if place is None or place.fields is not None:
        yield {}
        return
    target = EmbeddedIndex(folder, earlier)
    loader = _Loader(workspace, target, IndexSummary.read(folder))
    note = loader.read_note()
    base = next((each for each in (earlier, target) if note and each and each.version in note.versions), None)
    changed = _changed(base, target, note.doubtful) if note and base else []
    # The note lists every changed id, and must fit in one request: a million short ones do.
    if note and base and len(json.dumps(changed)) <= MAX_REQUEST_BYTES:
        index = note.index
        loader.write_note(Note(index=index, versions=[base.version, target.version], doubtful=changed))
        refused = loader.send(index, changed)
    else:
        index, refused = loader.load_afresh()
    loader.point_at(index, staged=staged)
    yield refused
    with suppress(ClusterError):  # the note is already true, if less exact
        loader.write_note(Note(index=index, versions=[target.version], doubtful=list(refused)))
        loader.prune()


def _changed(base: EmbeddedIndex, target: EmbeddedIndex, doubtful: list[str]) -> list[str]:
    rows = pl.concat([base.listing, target.listing])
    return sorted({*rows.filter(~rows.is_duplicated())[ID], *doubtful})


class _Loader:
    def __init__(self, workspace: Folder, target: EmbeddedIndex, summary: IndexSummary) -> None:
        self._workspace = workspace
        self._target = target
        self._place = summary.place
        self._cluster = Cluster(summary.place.hosts)
        packing = Packing(target.folder / SUMMARY, target.signature) if summary.place.is_packed else None
        self._layout = ManagedLayout(target.signature, summary.vector_size, packing)
        self._name = summary.place.index
        self._alias = summary.place.searched(target.signature)
        self._notes = notes_of(self._name)
        self._mark = {"ltr": self._name}
        for index, each in (self._cluster.call("GET", f"/{self._name}/_mapping", allow=[404]) or {}).items():
            if each["mappings"].get("_meta") != self._mark:
                raise InputError(
                    f"The cluster's {index} was not loaded by ltr, so it is left alone. Give cluster.index another "
                    "name, or set cluster.attach to search it as it is."
                )
        claim(workspace, self._cluster, self._name)

    def read_note(self) -> Note | None:
        if not (found := self._cluster.call("GET", f"/{self._notes}/_doc/{self._alias}", allow=[404])):
            return None
        note = Note.model_validate(found["_source"])
        return note if note.index in self._behind(self._alias) else None

    def write_note(self, note: Note) -> None:
        self._cluster.call("PUT", f"/{self._notes}/_doc/{self._alias}", note.model_dump())

    def load_afresh(self) -> tuple[str, dict[str, str]]:
        place = self._place
        index = f"{self._alias}-{new_version()}"
        definition = self._layout.definition(place.knn)
        definition["settings"] |= {"number_of_shards": place.shards, "auto_expand_replicas": f"0-{place.copies}"}
        definition["mappings"]["_meta"] = self._mark
        self.prune()  # what earlier attempts left
        self._cluster.call("PUT", f"/{index}", definition)
        refused = self.send(index, self._target.listing[ID].to_list())
        self.write_note(Note(index=index, versions=[self._target.version], doubtful=list(refused)))
        return index, refused

    def send(self, index: str, ids: list[str]) -> dict[str, str]:
        target = self._target
        refused: dict[str, str] = {}
        terms = pl.Series([term for each in target.rows.segments for term in each.names.terms], dtype=pl.String)
        for start in track(range(0, len(ids), CHUNK), "Loading the cluster"):
            # One such id would fail its whole request.
            fitting = [each for each in ids[start : start + CHUNK] if len(each.encode()) <= MAX_ID_BYTES]
            too_long = set(ids[start : start + CHUNK]).difference(fitting)
            refused |= {each: f"its id is over {MAX_ID_BYTES} bytes" for each in too_long if each in target}
            kept = [each for each in fitting if each in target]
            sources = self._layout.sources(target, kept, terms, for_knn=bool(self._place.knn))
            actions = [{"_index": index, "_id": each["id"], "_source": each} for each in sources]
            refused |= self._cluster.write(
                actions + _deletions(index, [each for each in fitting if each not in target])
            )
            if len(refused) > max(MOST_REFUSED * len(target), 10):
                doc_id, reason = next(iter(refused.items()))
                raise InputError(f"The cluster refused {len(refused):,} documents, such as {doc_id[:80]!r}: {reason}")
        # Or the refused document's earlier form would stay on show.
        self._cluster.write(_deletions(index, [each for each in refused if len(each.encode()) <= MAX_ID_BYTES]))
        if ids:
            self._cluster.call("POST", f"/{index}/_refresh")
        return refused

    def point_at(self, index: str, *, staged: bool) -> None:
        aliases = [self._alias] if staged else [self._name, self._alias]
        behind = {alias: self._behind(alias) for alias in aliases}
        moves = [
            {"remove": {"index": old, "alias": alias}} for alias in behind for old in behind[alias] if old != index
        ]
        moves += [{"add": {"index": index, "alias": alias}} for alias in behind if index not in behind[alias]]
        if moves:
            self._cluster.call("POST", "/_aliases", {"actions": moves})

    def prune(self) -> None:
        """All of ltr's own, but for those that the release names or that a server which lags may still be on."""
        wanted = {self._name, self._alias}
        for version in read_release(self._workspace).indexes:
            with suppress(DamagedError):
                folder = self._workspace.indexes / version
                wanted.add(IndexSummary.read(folder).place.searched(IndexManifest.read(folder).signature))
        found = self._cluster.call("GET", f"/{self._name}-*", filter_path="*.aliases,*.mappings._meta")
        ours = {
            index: each.get("aliases", {})
            for index, each in found.items()
            if each.get("mappings", {}).get("_meta") == self._mark
        }
        newest = sorted(filter(ours.get, ours), key=lambda index: index.removeprefix(self._name).split("-", 2)[2])[-2:]
        for index, aliases in ours.items():
            if wanted.isdisjoint(aliases) and index not in newest:
                self._cluster.call("DELETE", f"/{index}")

    def _behind(self, alias: str) -> list[str]:
        return list(self._cluster.call("GET", f"/_alias/{alias}", allow=[404]) or ())


def _deletions(index: str, ids: list[str]) -> list[Json]:
    return [{"_op_type": "delete", "_index": index, "_id": doc_id} for doc_id in ids]
