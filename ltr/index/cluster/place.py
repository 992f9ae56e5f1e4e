"""Which cluster and index a version was built for, and what that cluster can do."""

from contextlib import suppress

import numpy as np
from pydantic import BaseModel

from ltr.catalog.documents import ID
from ltr.catalog.listing import Documents
from ltr.errors import InputError
from ltr.index.cluster import knn
from ltr.index.cluster.attached_layout import MAX_SEARCHED_FIELDS, Field, mapped_fields
from ltr.index.cluster.client import AccessError, Cluster, shortfall_of
from ltr.index.cluster.knn import Knn
from ltr.index.signature import OwnVectors, Signature
from ltr.settings import Settings

UNIT_TOLERANCE = 0.002  # half precision is within it


class Place(BaseModel, frozen=True):
    hosts: list[str]
    index: str
    knn: Knn | None  # None where vectors are searched locally, or there are none
    fields: dict[str, Field] | None = None  # of an attached index
    shards: int = 1  # of each index that ltr creates there
    copies: int = 1
    is_packed: bool = False  # each document is stored with its tokens, which ltr 0.2 did not do

    @property
    def kind(self) -> str:
        kind = "cluster" if self.fields is None else "attached"
        return f"{kind}+knn" if self.knn else kind

    def searched(self, signature: Signature) -> str:
        """An alias for each signature, so that a server which lags behind never meets another layout or encoder."""
        if self.fields is not None:
            return self.index
        return f"{self.index}-{signature.digest}{'p' if self.is_packed else ''}"


def find_place(settings: Settings, signature: Signature, documents: Documents) -> Place:
    chosen = settings.cluster
    cluster = Cluster(chosen.hosts)
    wants_knn = signature.encoder and chosen.vectors == "auto"
    if chosen.attach:
        fields = attached_fields(cluster, settings)
        own = signature.own_vectors
        maker = None
        if wants_knn and own and own.searched and _orders_by_cosine(fields[own.column], own, documents):
            maker = _maker_searching(cluster, chosen.index, fields[own.column], own)
        return Place(hosts=chosen.hosts, index=chosen.index, knn=maker, fields=fields)
    maker = knn.maker_of(cluster)
    if not wants_knn or (maker == "opensearch" and not knn.has_plugin(cluster)):
        maker = None
    return Place(
        hosts=chosen.hosts, index=chosen.index, knn=maker, shards=chosen.shards, copies=chosen.copies, is_packed=True
    )


def _orders_by_cosine(field: Field, own: OwnVectors, documents: Documents) -> bool:
    if field.space not in knn.UNIT_SPACES:
        return field.space in knn.COSINE_SPACES
    for part in documents.read(documents.listing[ID]):
        vectors = part[own.column].drop_nulls()
        lengths = (vectors * vectors).list.sum().sqrt()
        if ((lengths - 1).abs() > UNIT_TOLERANCE).any():
            return False
    return True


def _maker_searching(cluster: Cluster, index: str, field: Field, own: OwnVectors) -> Knn | None:
    """Whose k-NN can search an attached index's field, if anyone's."""
    maker = knn.FIELD_TYPES[field.kind]
    is_reliable = maker == "elasticsearch"
    if not is_reliable:
        with suppress(AccessError):  # a key that may only read the index cannot learn which release this is
            is_reliable = knn.maker_of(cluster) == maker
    if not is_reliable:
        return None
    # Only trying tells whether the field is indexed, and by an engine that takes a filter.
    probe = knn.nearest(maker, own.column, np.full(own.size, own.size**-0.5), 1, {"match_all": {}})
    (reply,) = cluster.search(index, [probe | {"_source": False}])
    return maker if not shortfall_of(reply) and reply["hits"]["hits"] else None


def attached_fields(cluster: Cluster, settings: Settings) -> dict[str, Field]:
    index = settings.cluster.index
    mapped = mapped_fields(cluster, index)
    for name, role in settings.catalog.stored.items():
        if name not in mapped:
            raise InputError(f"{index} has no indexed field {name!r}; it has {', '.join(mapped)}. Check ltr.toml.")
        if mapped[name].lacks_doc_values_for(role):
            raise InputError(
                f"{name} has no doc values in {index}, which a {role} column needs for facets and sorting. Map it with "
                "doc_values, or give it another role in ltr.toml, such as stored."
            )
        if not mapped[name].allows(role):
            raise InputError(f"{name} is mapped as {mapped[name].kind} in {index}, so its role cannot be {role}.")
    searched = [name for name, role in settings.catalog.stored.items() if role in ("title", "text", "keyword")]
    if len(searched) > MAX_SEARCHED_FIELDS:
        raise InputError(
            f"{len(searched)} of {index}'s fields would be searched, and a cluster's limit on clauses leaves room for "
            f"{MAX_SEARCHED_FIELDS}. In ltr.toml, make the others stored, private or ignored."
        )
    return {name: mapped[name] for name in settings.catalog.stored}
