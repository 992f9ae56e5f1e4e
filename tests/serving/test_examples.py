"""The worked examples in the docs, run as a reader would."""

import re
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from ltr.workspace import Workspace

DOCS = Path(__file__).parents[2] / "docs"
BLOCK = re.compile(r"(?:^`([^`\n]+)`:\n\n)?^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", ["own-data.md", "metarank.md", "documents.md"])
def test_the_example_prints_what_the_page_says(page, tmp_path, serve, ltr_command, environment):
    variables = environment | {"PATH": f"{Path(ltr_command).parent}:{environment['PATH']}", "no_proxy": "*"}
    address, printed, checked = "", "", 0
    with ExitStack() as running:
        for file, language, text in BLOCK.findall((DOCS / page).read_text(encoding="utf-8")):
            if file:
                (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / file).write_text(text, encoding="utf-8")
            elif language == "toml":
                settings = (tmp_path / "ltr.toml").read_text(encoding="utf-8")
                for heading, values in (section.split("\n", 1) for section in text.split("\n\n")):
                    settings = settings.replace(heading, f"{heading}\n{values}")
                (tmp_path / "ltr.toml").write_text(settings, encoding="utf-8")
            elif language == "sh":
                script = text.replace("ltr serve\n", "").replace("localhost:3000", address)
                done = subprocess.run(
                    ["sh", "-ec", script], cwd=tmp_path, env=variables, capture_output=True, text=True
                )
                assert done.returncode == 0, done.stderr
                printed = done.stdout
                if "ltr serve" in text:
                    address = running.enter_context(serve(Workspace.open(tmp_path))).client.base_url.netloc.decode()
            else:
                assert [line for line in text.splitlines() if line not in printed] == [], printed
                checked += 1
    assert checked >= 2
