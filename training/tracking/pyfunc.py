"""What `mlflow.pyfunc.load_model` gives: a registered version's own files, in the cascade that serves."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import polars as pl
from pydantic import ValidationError

from ltr.errors import InputError, LtrError
from ltr.features.model.assembly import untrained_on, with_model
from ltr.features.model.model import LEARNT, Model
from ltr.index.build.migration import require_live_index
from ltr.ranking.cascade import Cascade
from ltr.ranking.messages import SearchRequest
from ltr.settings import describe
from ltr.workspace import Workspace

_OUTPUT = {"query": "str", "rank": "int64", "doc_id": "str", "score": "float64"}


class RegisteredRanker:
    def __init__(self, folder: Path, workspace: str | None) -> None:
        self._folder = folder
        self._workspace = workspace
        self._loaded: tuple[tuple[Workspace, str], Cascade] | None = None

    def predict(self, queries: Any, params: Mapping[str, Any]) -> pd.DataFrame:
        """A row for each hit, in the order of the queries. No event is logged."""
        requests = [_request(number, row, params["limit"]) for number, row in enumerate(_rows(queries), start=1)]
        cascade = self._cascade(self._open_workspace(params["workspace"]))
        hits = []
        for request in requests:
            reply = cascade.search(request)
            fell_back = reply.degraded and reply.ranker in ("cross-encoder", "late-interaction", "blend")
            if fell_back and cascade.trained.scorer and cascade.trained.no_scorer != reply.degraded[0]:
                # A visitor is better served by a fallback, but here it would pass for this model's ranking.
                raise LtrError(f"Model {self._folder.name} could not rank {request.query!r}: {reply.degraded[0]}.")
            hits += [(request.query, rank, hit.id, hit.score) for rank, hit in enumerate(reply.hits, start=1)]
        return pd.DataFrame(hits, columns=list(_OUTPUT)).astype(_OUTPUT)

    def _open_workspace(self, asked: str) -> Workspace:
        if not (self._workspace or asked):
            raise InputError(
                'This model ranks the documents of a workspace. Load it with model_config={"workspace": FOLDER}, '
                'set LTR_WORKSPACE, or predict with params={"workspace": FOLDER}.'
            )
        workspace = Workspace.open(self._workspace or asked)
        # Where the model is served, params come from callers, who must not choose whose feature modules run.
        if asked and Path(asked).expanduser().resolve() != workspace.root:
            raise InputError("This model was loaded for another workspace than params names. Load it again.")
        return workspace

    def _cascade(self, workspace: Workspace) -> Cascade:
        """On the index that is live now, and with today's settings."""
        index = require_live_index(workspace)
        earlier = None
        if self._loaded:
            (loaded_workspace, loaded_index), cascade = self._loaded
            if (loaded_workspace, loaded_index) == (workspace, index):
                return cascade
            if loaded_workspace.root == workspace.root:
                earlier = cascade
        cascade = with_model(untrained_on(workspace, index, earlier), Model.open(self._folder, workspace.root))
        self._loaded = (workspace, index), cascade
        return cascade


def _load_pyfunc(path: str, model_config: Mapping[str, Any]) -> RegisteredRanker:
    """MLflow calls this by name."""
    folder = Path(path)
    if not (folder / LEARNT).exists():
        raise InputError(
            f"Model {folder.name} was pruned, and only its trees are left. Raise nightly.keep_models to keep more."
        )
    return RegisteredRanker(folder, model_config["workspace"] or os.environ.get("LTR_WORKSPACE"))


def _rows(queries: Any) -> list[dict[str, Any]]:
    if isinstance(queries, pl.DataFrame):
        return queries.to_dicts()
    if isinstance(queries, pd.DataFrame):
        return list(queries.astype(object).where(queries.notna(), None).to_dict("records"))
    if isinstance(queries, Mapping):
        raise InputError("Give a list of queries, or a table with a `query` column.")
    if isinstance(queries, str):
        queries = [queries]
    return [dict(each) if isinstance(each, Mapping) else {"query": each} for each in queries]


def _request(number: int, row: Mapping[str, Any], limit: int) -> SearchRequest:
    if "query" not in row:
        raise InputError(f"Row {number} has no `query`. Give a list of queries, or a table with that column.")
    fields = {"query": row["query"], "limit": limit, "log": False}
    for name in ("filters", "context"):
        value = row.get(name)
        try:
            value = json.loads(value or "null") if isinstance(value, str) else value
        except ValueError:
            raise InputError(f"Row {number}: {name} is not JSON.") from None
        if isinstance(value, Mapping):  # in a column of structs, each row has every other row's keys too
            value = {key: each for key, each in value.items() if each is not None}
        fields[name] = value
    try:
        return SearchRequest.model_validate(fields)
    except ValidationError as error:
        raise InputError(f"Row {number}: {describe(error)}") from None
