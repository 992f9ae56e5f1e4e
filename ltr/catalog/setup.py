"""`ltr init`: a short, commented `ltr.toml`, with roles and models inferred from the catalog."""

import re
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import Table

from ltr.catalog.guess import CatalogGuess, infer_catalog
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
    Section,
    Settings,
    TrainingSettings,
    merge_into,
    read_settings,
    validated_settings,
)
from ltr.storage.atomic import staged_file
from ltr.workspace import Workspace

UNREAD_SHARE = 0.2
# These are always written, in this order. Any other is written after them, and only where it is not the default.
_OFTEN_CHANGED = {
    "catalog": ("path", "id", "timezone", "columns"),
    "api": ("fields", "snippet", "filters"),
    "queries": ("synonyms",),
    "nightly": ("sources",),
    "models": ("encoder", "cross_encoder"),
    "ingest": ("columns", "actions"),
}
_HEADER = """\
# The settings that people change most come first. docs/settings.md in ltr's manual lists all the others.
# To change one of those, write it under its section's heading, and add that heading if it is not here yet.

"""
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
    changed = settings.model_dump(exclude_defaults=True, exclude={"format", "rules"})
    document = tomlkit.document()
    document.add("format", tomlkit.item(settings.format).comment("of this file; leave it as it is"))
    for name in _OFTEN_CHANGED | changed:
        shown = {*_OFTEN_CHANGED.get(name, ()), *changed.get(name, ())}
        document.add(name, _commented(getattr(settings, name), shown))
    rules = [rule.model_dump(mode="json", exclude_defaults=True) for rule in settings.rules]
    with staged_file(root / SETTINGS_FILE) as path:
        text = _HEADER + tomlkit.dumps(document) + _RULES + (tomlkit.dumps({"rules": rules}) if rules else "")
        path.write_text(text, encoding="utf-8")


def change_settings(root: Path, sections: Mapping[str, Any]) -> None:
    """Edit ltr.toml, and keep its comments. A change that would make it invalid is refused."""
    path = root / SETTINGS_FILE
    read_settings(path)
    document = tomlkit.parse(path.read_text(encoding="utf-8-sig"))
    merge_into(document, sections)
    validated_settings(document.unwrap())
    with staged_file(path) as staging:
        staging.write_text(tomlkit.dumps(document), encoding="utf-8")


def _commented(section: Section, shown: set[str]) -> Table:
    table = tomlkit.table()
    values = section.model_dump(mode="json", include=shown)
    # Tables come last, or the settings after one would be read as its own.
    for name in sorted(values, key=lambda name: isinstance(values[name], dict)):
        is_table = isinstance(values[name], dict)
        commented = tomlkit.table() if is_table else table
        for line in (type(section).model_fields[name].description or "").splitlines():
            commented.add(tomlkit.comment(line))
        if is_table:
            commented.update(values[name])
        table.add(name, commented if is_table else values[name])
    return table
