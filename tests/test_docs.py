"""The manual names every setting, command and route, and its links lead somewhere."""

import re
from pathlib import Path

import typer
from pydantic import BaseModel

from ltr.cli import app
from ltr.serving import api
from ltr.settings import Settings

ROOT = Path(__file__).parent.parent
PAGES = {path: path.read_text(encoding="utf-8") for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]}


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


def test_links_lead_somewhere():
    for path, text in PAGES.items():
        for file, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", text):
            target = (path.parent / file).resolve()
            assert target.exists(), (path, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", PAGES[target], re.M)
                assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], anchor
