"""Vectors that the catalog brings. They replace the encoder's only if it is the model that made them."""

import numpy as np
import polars as pl

from ltr.catalog.documents import ID
from ltr.catalog.listing import Documents
from ltr.errors import InputError
from ltr.index.document_text import titles_and_bodies
from ltr.index.signature import OwnVectors, Signature
from ltr.neural.encoder import Encoder
from ltr.runtime.arrays import Floats, safe_divide

CHECKED_DOCUMENTS = 32
# The mean cosine to the encoder's own. Related models reach 0.6, and it takes less to stay, so that no night flips it.
TO_ADOPT = 0.8
TO_STAY = 0.7


def describe_own(
    documents: Documents, signature: Signature, encoder: Encoder | None, earlier: Signature | None
) -> OwnVectors | None:
    columns = signature.named("vector")
    if not columns:
        return None
    parts = (part.drop_nulls(columns) for part in documents.read(documents.listing[ID]))
    filled = next((part for part in parts if part.height), None)
    if filled is None:
        return None
    own = OwnVectors(column=columns[0], size=len(filled[columns[0]][0]), searched=False)
    require_size(filled, own)
    before = earlier.own_vectors if earlier and earlier.encoder == signature.encoder else None
    if encoder is None or before == own:
        return own
    sample = filled.gather_every(max(filled.height // CHECKED_DOCUMENTS, 1)).head(CHECKED_DOCUMENTS)
    cosines = []
    for vector, (title, body) in zip(unit_vectors(sample, own), titles_and_bodies(sample, signature), strict=True):
        ours = np.array([encoder.encode_passage(text) for text in (title, body, f"{title}. {body}") if text])
        cosines.append((ours @ vector).max() if ours.shape[1:] == vector.shape else 0)
    threshold = TO_STAY if before else TO_ADOPT
    return own.model_copy(update={"searched": bool(np.mean(cosines) >= threshold)})


def require_size(documents: pl.DataFrame, own: OwnVectors) -> None:
    wrong = documents.filter(documents[own.column].list.len() != own.size)
    if wrong.height:
        raise InputError(
            f"{own.column} has {len(wrong[own.column][0])} numbers in the document {wrong[ID][0]!r}, and {own.size} in "
            "others. Make them all with one model."
        )


def unit_vectors(documents: pl.DataFrame, own: OwnVectors) -> Floats:
    """Zeros for a document that has none."""
    column = documents[own.column]
    vectors = np.zeros((documents.height, own.size), np.float32)
    filled = (column.list.len() == own.size).fill_null(False)
    vectors[filled.to_numpy()] = column.filter(filled).list.to_array(own.size).to_numpy()
    return safe_divide(vectors, np.linalg.norm(vectors, axis=1, keepdims=True))
