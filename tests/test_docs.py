"""The manual names every setting, command and route, its links lead somewhere, and its examples hold."""

import re
import shlex
import tomllib
from pathlib import Path

import typer
from pydantic import BaseModel

from ltr.cli import app
from ltr.features.feature_set import load_features
from ltr.features.history import History
from ltr.features.matrix import compute_features
from ltr.features.model.assembly import assemble
from ltr.serving.http import api
from ltr.settings import Settings

ROOT = Path(__file__).parent.parent
PAGES = {path: path.read_text(encoding="utf-8") for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]}


def missing(names, page):
    return [name for name in names if name not in PAGES[ROOT / "docs" / page]]


def test_every_setting_is_documented():
    sections = {
        name: field.annotation for name, field in Settings.model_fields.items() if name not in ("format", "rules")
    }
    assert all(issubclass(section, BaseModel) for section in sections.values())
    assert (
        missing([f"`{name}.{key}`" for name, each in sections.items() for key in each.model_fields], "settings.md")
        == []
    )


def test_every_command_and_route_is_documented():
    assert missing([f"`{name}" for name in typer.main.get_command(app).commands], "commands.md") == []
    assert (
        missing(
            [f"{verb.upper()} {path}" for path, verbs in api.app.openapi()["paths"].items() for verb in verbs], "api.md"
        )
        == []
    )


def anchors_in(text):
    prose = re.sub(r"^```.*?^```", "", text, flags=re.M | re.S)
    return [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in re.findall(r"^#+ (.*)", prose, re.M)]


def test_links_lead_somewhere():
    broken = []
    for path, text in PAGES.items():
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = (path.parent / file).resolve() if file else path
            if not target.exists() or (anchor and anchor not in anchors_in(PAGES[target])):
                broken.append(f"{path.relative_to(ROOT)}: {file}#{anchor}")
    assert broken == []


def blocks(language):
    return [block for text in PAGES.values() for block in re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)]


def test_every_command_in_an_example_is_one_that_ltr_takes():
    lines = [line for block in blocks("sh") for line in re.findall(r"^(?:\w+=\S+ )*ltr (.*)", block, re.M)]
    assert len(lines) > 20
    for line in lines:
        words, command = shlex.split(re.sub(r"^-C \S+ | >.*", "", line), comments=True), typer.main.get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context("ltr", words)


def test_every_example_of_settings_is_valid():
    columns = {"title": "title", "stock": "number", "margin": "number", "category": "keyword"}
    for block in blocks("toml"):
        given = tomllib.loads(block)
        catalog = {"path": "catalog.csv", "id": "id", "columns": columns} | given.get("catalog", {})
        Settings.model_validate(given | {"catalog": catalog})


def test_the_film_feature_reads_the_year(make_workspace):
    rows = [{"title": "dune", "year": "1984"}, {"title": "dune again", "year": "2021"}]
    workspace = make_workspace(rows, columns={"title": "title", "year": "date"})
    (workspace.root / "mine.py").write_text(next(block for block in blocks("python") if "def year_typed" in block))
    candidates = assemble(workspace).retriever.gather("dune 2021")
    matrix = compute_features(candidates, History(), features=load_features(workspace.root, ["mine.py"]))
    years = candidates.documents["year"].dt.year()
    assert dict(zip(years, matrix.select(["year_typed"])[:, 0], strict=True)) == {1984: 0, 2021: 1}


def test_the_example_feature_reaches_the_matrix(make_workspace):
    rows = [{"title": "lamp", "stock": 0}, {"title": "tall lamp", "stock": 4}]
    workspace = make_workspace(rows, columns={"title": "title", "stock": "number"})
    (workspace.root / "mine.py").write_text(next(block for block in blocks("python") if "def in_stock" in block))
    candidates = assemble(workspace).retriever.gather("lamp")
    matrix = compute_features(candidates, History(), features=load_features(workspace.root, ["mine.py"]))
    assert matrix.select(["in_stock"]).tolist() == [[0], [1]]
