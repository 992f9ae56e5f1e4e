"""Vectors that the catalog brings. They replace the encoder's only if it is the model that made them."""

import numpy as np
import polars as pl

from ltr.arrays import Floats, share
from ltr.errors import InputError
from ltr.index.interface import OwnVectors, Signature
from ltr.index.passages import titles_and_bodies
from ltr.neural.encoder import Encoder

CHECKED_DOCUMENTS = 32
# The mean cosine to the encoder's own. Related models reach 0.6, and it takes less to stay, so that no night flips it.
TO_ADOPT, TO_STAY = 0.8, 0.7


def describe_own(
    documents: pl.DataFrame, signature: Signature, encoder: Encoder | None, earlier: Signature | None
) -> OwnVectors | None:
    if not (columns := signature.named("vector")) or not (filled := documents.drop_nulls(columns)).height:
        return None
    sizes = filled[column := columns[0]].list.len().unique().sort().to_list()
    if len(sizes) > 1:
        raise InputError(f"The vectors in {column} have {sizes[0]} numbers in some documents and {sizes[1]} in others.")
    own = OwnVectors(column=column, size=sizes[0], searched=False)
    before = earlier.own_vectors if earlier and earlier.encoder == signature.encoder else None
    if encoder is None or before == own:
        return own
    sample = filled.gather_every(max(filled.height // CHECKED_DOCUMENTS, 1)).head(CHECKED_DOCUMENTS)
    cosines = []
    for vector, (title, body) in zip(unit_vectors(sample, own), titles_and_bodies(sample, signature), strict=True):
        ours = np.array([encoder.encode_passage(text) for text in (title, body, f"{title}. {body}") if text])
        cosines.append((ours @ vector).max() if ours.shape[1:] == vector.shape else 0)
    return own.model_copy(update={"searched": bool(np.mean(cosines) >= (TO_STAY if before else TO_ADOPT))})


def unit_vectors(documents: pl.DataFrame, own: OwnVectors) -> Floats:
    """Zeros for a document that has none."""
    column, vectors = documents[own.column], np.zeros((documents.height, own.size), np.float32)
    filled = (column.list.len() == own.size).fill_null(False)
    vectors[filled.to_numpy()] = column.filter(filled).list.to_array(own.size).to_numpy()
    return share(vectors, np.linalg.norm(vectors, axis=1, keepdims=True))
