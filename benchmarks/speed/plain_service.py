"""The plain stack behind BentoML, with a core for each of two workers."""

import os
from pathlib import Path

import bentoml


@bentoml.service(workers=2, logging={"access": {"enabled": False}})
class PlainSearch:
    def __init__(self) -> None:
        from benchmarks.speed.plain import Plain

        folder = Path(os.environ["PLAIN_FOLDER"])
        self.plain = Plain.load(folder, folder / "trees.txt")

    @bentoml.api
    def search(self, query: str) -> list[dict[str, str]]:
        return self.plain.search(query)
