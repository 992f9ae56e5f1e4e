"""`ltr init`: a commented `ltr.toml`, with roles and models inferred from the catalog."""

import re
import secrets
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomlkit
from pydantic import BaseModel

from ltr.catalog.roles import CatalogGuess, infer_catalog
from ltr.errors import InputError
from ltr.runtime.progress import note
from ltr.settings import (
    DEFAULT_MODELS,
    SETTINGS_FILE,
    ApiSettings,
    CatalogSettings,
    ClusterSettings,
    Duplicates,
    FileSettings,
    FunnelSettings,
    Language,
    ModelSettings,
    Settings,
    TrainingSettings,
    merge_into,
    read_settings,
    validated_settings,
)
from ltr.storage.atomic import staged_file
from ltr.workspace import Workspace

UNREAD_SHARE = 0.2
_RULES = """
# Business rules follow the model, and can boost, bury, pin or hide. For example:
# [[rules]]
# action = "bury"
# where = { stock = 0 }
"""


def create_workspace(
    folder: Path,
    catalog: Path,
    id_column: str | None = None,
    language: Language | None = None,
    files: FileSettings = FileSettings(),
    duplicates: Duplicates = "refuse",
) -> Workspace:
    root = folder.resolve()
    guess = infer_catalog(catalog, id_column, files, duplicates)
    source = catalog.absolute().parent.resolve() / catalog.name  # a link to the latest export stays a link
    path = str(source.relative_to(root) if source.is_relative_to(root) else source)
    return create_from_guess(root, guess, language, path, files, duplicates)


def create_from_guess(
    folder: Path,
    guess: CatalogGuess,
    language: Language | None,
    path: str = "",
    files: FileSettings = FileSettings(),
    duplicates: Duplicates = "refuse",
    cluster: ClusterSettings = ClusterSettings(),
) -> Workspace:
    root = folder.resolve()
    if (root / SETTINGS_FILE).exists():
        raise InputError(f"{root / SETTINGS_FILE} already exists. Edit it, or delete it to start again.")
    encoder, cross_encoder = DEFAULT_MODELS[language or guess.language]
    settings = Settings(
        cluster=cluster,
        catalog=CatalogSettings(
            path=path,
            id=guess.id,
            format=guess.format,
            passages=guess.passages,
            duplicates=duplicates,
            columns=guess.columns,
        ),
        files=files,
        models=ModelSettings(encoder=encoder, cross_encoder=cross_encoder),
        # Workspaces that share an MLflow server must not share a champion, though staging and production share a name.
        training=TrainingSettings(registered_model=re.sub(r"\W+", "-", f"ltr {root.name} {secrets.token_hex(2)}")),
        funnel=FunnelSettings(browse=[f"-{column}" for column in guess.quality]),
        api=ApiSettings(
            fields=guess.fields,
            snippet=guess.snippet,
            filters=guess.public,
        ),
    )
    write_settings(root, settings)
    for each in guess.notes:
        note(f"Note: {each}.")
    unread = guess.not_latin if (language or guess.language) == "en" else 0
    if unread >= UNREAD_SHARE:
        note(
            f"Note: {unread:.0%} of the catalog's letters are not Latin, and the English encoder cannot read them, so "
            "vector search will be poor. The models of `--language zh` read fifty languages."
        )
    return Workspace.open(root)


def write_settings(root: Path, settings: Settings) -> None:
    document = tomlkit.document()
    _fill(document, settings)
    rules = [rule.model_dump(mode="json", exclude_defaults=True) for rule in settings.rules]
    with staged_file(root / SETTINGS_FILE) as path:
        path.write_text(
            tomlkit.dumps(document) + _RULES + (tomlkit.dumps({"rules": rules}) if rules else ""), encoding="utf-8"
        )


def change_settings(root: Path, sections: Mapping[str, Any]) -> None:
    """Edit ltr.toml, and keep its comments. A change that would make it invalid is refused."""
    path = root / SETTINGS_FILE
    read_settings(path)
    document = tomlkit.parse(path.read_text(encoding="utf-8-sig"))
    merge_into(document, sections)
    validated_settings(document.unwrap())
    with staged_file(path) as staging:
        staging.write_text(tomlkit.dumps(document), encoding="utf-8")


def _fill(table: Any, section: BaseModel) -> None:
    values = section.model_dump(mode="json")
    for name, field in type(section).model_fields.items():
        if name == "rules":  # an empty list here would forbid adding any below
            continue
        if isinstance(child := getattr(section, name), BaseModel):
            inner = tomlkit.table()
            _fill(inner, child)
            table.add(name, inner)
            continue
        if isinstance(values[name], dict):
            table.add(tomlkit.nl())
        for line in textwrap.wrap(field.description or "", 100):
            table.add(tomlkit.comment(line))
        table.add(name, values[name])
