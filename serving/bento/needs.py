"""The neural models that a release needs. A Bento takes up none that needs a model which it lacks."""

from collections.abc import Iterator

from ltr.index.signature import Signature
from ltr.neural.document_encoders import ENCODERS
from ltr.neural.identity import EncoderIdentity
from ltr.neural.network import NetworkKind
from ltr.neural.packed import is_bento, packed_model
from ltr.settings import ModelSettings


def encoders_of(signature: Signature) -> Iterator[tuple[NetworkKind, EncoderIdentity]]:
    """But for one that `ltr finetune` made, which comes with its model."""
    if signature.encoder and not signature.encoder.tuned_from:
        yield "encoder", signature.encoder
    for stage, identity in signature.stages.items():
        yield ENCODERS[stage].kind, identity


def require_packed_encoders(wanted: Signature, serving: Signature | None = None) -> None:
    """What is `serving` without a model already loses nothing by moving on."""
    if is_bento():
        for kind, identity in encoders_of(wanted):
            if serving is None or (kind, identity) not in encoders_of(serving):
                packed_model(kind, identity.name, identity.weights)


def require_packed_cross_encoder(wanted: ModelSettings, serving: ModelSettings | None = None) -> None:
    is_new = serving is None or wanted.cross_encoder != serving.cross_encoder
    if is_bento() and wanted.cross_encoder and is_new:
        packed_model("cross-encoder", wanted.cross_encoder)
