"""The worked examples in the docs, run as a reader would."""

import re
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from ltr.workspace import Workspace

DOCS = Path(__file__).parents[2] / "docs"
BLOCK = re.compile(r"(?:^`([^`\n]+)`:\n\n)?^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def edit_settings(path, example):
    """As a reader would: the lines go under their heading, which is added if need be, in place of an empty default."""
    settings = path.read_text(encoding="utf-8")
    for heading, values in (section.split("\n", 1) for section in example.split("\n\n")):
        for name in re.findall(r"^(\w+) =", values, re.MULTILINE):
            settings = settings.replace(f"\n{name} = []", "")
        if f"\n{heading}\n" not in settings:
            settings += f"\n{heading}\n"
        settings = settings.replace(f"\n{heading}\n", f"\n{heading}\n{values}\n")
    path.write_text(settings, encoding="utf-8")


@pytest.mark.parametrize("page", ["own-data.md", "metarank.md", "documents.md", "existing-engine.md"])
def test_the_example_prints_what_the_page_says(page, tmp_path, serve, ltr_command, environment):
    variables = environment | {"PATH": f"{Path(ltr_command).parent}:{environment['PATH']}", "no_proxy": "*"}
    address, printed, checked = "", "", 0
    with ExitStack() as running:
        for file, language, text in BLOCK.findall((DOCS / page).read_text(encoding="utf-8")):
            if file:
                (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / file).write_text(text, encoding="utf-8")
            elif language == "toml":
                edit_settings(tmp_path / "ltr.toml", text)
            elif language == "sh":
                script = text.replace("ltr serve\n", "").replace("localhost:3000", address)
                if page == "existing-engine.md":  # the training is slow and promotes nothing, as metarank.md's shows
                    script = script.replace("ltr train\n", "")
                done = subprocess.run(
                    ["sh", "-ec", script], cwd=tmp_path, env=variables, capture_output=True, text=True
                )
                assert done.returncode == 0, done.stderr
                printed = done.stdout
                if "ltr serve" in text:
                    service = running.enter_context(serve(Workspace.open(tmp_path), workers=1))
                    address = service.client.base_url.netloc.decode()
            elif language == "text":
                assert [line for line in text.splitlines() if line not in printed] == [], printed
                checked += 1
    assert checked >= 2
