"""Which cluster and index a version was built for, and what that cluster can do."""

import numpy as np
from pydantic import BaseModel

from ltr.errors import InputError
from ltr.index.cluster.attached_layout import Field, mapped_fields
from ltr.index.cluster.client import Cluster
from ltr.index.cluster.knn import Knn, knn_of, nearest
from ltr.index.signature import Signature
from ltr.settings import Settings


class Place(BaseModel, frozen=True):
    hosts: list[str]
    index: str
    knn: Knn | None  # None where vectors are searched locally, or there are none
    fields: dict[str, Field] | None = None  # of an attached index
    shards: int = 1  # of each index that ltr creates there
    copies: int = 1

    @property
    def kind(self) -> str:
        kind = "cluster" if self.fields is None else "attached"
        return f"{kind}+knn" if self.knn else kind

    def searched(self, signature: Signature) -> str:
        """An alias for each signature, so that a server which lags behind never meets another layout or encoder."""
        if self.fields is not None:
            return self.index
        return f"{self.index}-{signature.digest}"


def find_place(settings: Settings, signature: Signature) -> Place:
    chosen = settings.cluster
    cluster = Cluster(chosen.hosts)
    knn = knn_of(cluster)
    knn = knn if signature.encoder and chosen.vectors == "auto" else None
    if not chosen.attach:
        return Place(hosts=chosen.hosts, index=chosen.index, knn=knn, shards=chosen.shards, copies=chosen.copies)
    fields = attached_fields(cluster, settings)
    own = signature.own_vectors
    has_vectors = False
    if knn and own and own.searched:
        # Only trying tells whether the field is indexed, and by an engine that takes a filter.
        probe = nearest(knn, own.column, np.full(own.size, own.size**-0.5), 1, {"match_all": {}})
        (reply,) = cluster.search(chosen.index, [probe | {"_source": False}])
        has_vectors = bool(reply.get("hits", {}).get("hits"))
    return Place(hosts=chosen.hosts, index=chosen.index, knn=knn if has_vectors else None, fields=fields)


def attached_fields(cluster: Cluster, settings: Settings) -> dict[str, Field]:
    index = settings.cluster.index
    mapped = mapped_fields(cluster, index)
    for name, role in settings.catalog.stored.items():
        if name not in mapped:
            raise InputError(f"{index} has no indexed field {name!r}; it has {', '.join(mapped)}. Check ltr.toml.")
        if not mapped[name].allows(role):
            raise InputError(f"{name} is mapped as {mapped[name].kind} in {index}, so its role cannot be {role}.")
    return {name: mapped[name] for name in settings.catalog.stored}
