"""What the benchmarks share: indexed public catalogs, copies of them, and their judgments."""

import shutil
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

import polars as pl
import typer
from platformdirs import user_cache_path

from ltr.catalog.setup import create_workspace, write_settings
from ltr.demo.visitors import Visitors
from ltr.features.events.log import by_query_key
from ltr.features.events.schema import JUDGMENTS
from ltr.features.model.assembly import assemble
from ltr.index.build.update import update_index
from ltr.settings import SETTINGS_FILE, Settings
from ltr.training.data.judged import judged_queries
from ltr.training.gate.held_out import Lineup
from ltr.workspace import Workspace

Data = Annotated[Path, typer.Option(envvar="LTR_DATA", help="The folder of public data sets.")]
WORK = user_cache_path("ltr") / "benchmarks"
# As those behind the movies' steady log.
STEADY_VISITORS = Visitors(decay=1, falloff=1, relevant_click=0.65, irrelevant_click=0.08)


def indexed(data: Path, work: Path, catalog: str = "catalog.*") -> Workspace:
    if not (work / "indexed" / SETTINGS_FILE).exists():
        create_workspace(work / "indexed", next(data.glob(catalog)))
    update_index(workspace := Workspace.open(work / "indexed"))
    return workspace


def fresh_copy(workspace: Workspace, folder: Path, **sections: dict[str, Any]) -> Workspace:
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(workspace.root, folder)
    settings = {
        name: values | sections[name] for name, values in workspace.settings.model_dump().items() if name in sections
    }
    write_settings(folder, Settings.model_validate(workspace.settings.model_dump() | settings))
    return Workspace.open(folder)


def judgments(data: Path, part: str) -> pl.DataFrame:
    return pl.read_csv(next(data.glob(f"judgments-{part}.*")), schema_overrides=JUDGMENTS)


def live_ndcg(workspace: Workspace, data: Path) -> float:
    """nDCG@10 on the test queries, of what `auto` serves."""
    lineup = Lineup({"live": assemble(workspace)}, with_cross_encoder=True)
    queries = judged_queries(by_query_key(judgments(data, "test")))
    return fmean(lineup.score(query).ndcgs["live"] for query in queries)
