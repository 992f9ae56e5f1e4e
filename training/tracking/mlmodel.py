"""The MLmodel file, which tells MLflow how to load a registered version."""

from ltr.features.lifecycle.published import mlflow
from ltr.features.model.model import Model

MLMODEL = "MLmodel"
LOADER = "ltr.training.tracking.pyfunc"  # every registered version stores this name
DEFAULT_LIMIT = 10  # as for a search


def model_mlmodel(model: Model, *, unity_catalog: bool) -> bytes:
    """It lies beside the model's folder, and each flavour points into that one copy."""
    described = mlflow.models.Model(signature=_signature(with_inputs=unity_catalog))
    mlflow.pyfunc.add_to_model(described, LOADER, data=model.version, model_config={"workspace": ""})
    if model.parts:
        part = "searches" if model.trees else "lists"
        described.add_flavor("lightgbm", data=f"{model.version}/{part}-general.txt")
    return described.to_yaml().encode()


def release_mlmodel() -> bytes:
    """Only replicas read a release, so it has no flavour. Unity Catalog takes no version without a signature."""
    return mlflow.models.Model(signature=_signature(with_inputs=True)).to_yaml().encode()


def _signature(*, with_inputs: bool) -> "mlflow.models.ModelSignature":
    """Unity Catalog demands the inputs. Elsewhere they are left out, since MLflow would then refuse a plain list."""
    from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

    optional = [ColSpec("string", name, required=False) for name in ("filters", "context")]
    inputs = Schema([ColSpec("string", "query"), *optional])
    outputs = Schema(
        [ColSpec("string", "query"), ColSpec("long", "rank"), ColSpec("string", "doc_id"), ColSpec("double", "score")]
    )
    params = ParamSchema([ParamSpec("workspace", "string", ""), ParamSpec("limit", "long", DEFAULT_LIMIT)])
    return mlflow.models.ModelSignature(inputs if with_inputs else None, outputs, params)
