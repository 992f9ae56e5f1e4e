"""`ltr demo --documents`: ltr's own manual as the folder, with a question that it answers and one that it does not."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from ltr.errors import InputError
from ltr.features.model.assembly import assemble
from ltr.pipeline import Pipeline
from ltr.ranking.confidence import SUGGESTED_THRESHOLD
from ltr.ranking.messages import SearchReply, SearchRequest
from ltr.runtime.progress import note
from ltr.settings import SETTINGS_FILE, Language

PAGES = Path(__file__).parent / "pages"
COPY = "manual"
BUDGET = 1500
QUESTIONS: dict[Language, tuple[str, str]] = {
    "en": ("How do I go back to the model before?", "Who won the football world cup?"),
    "zh": ("如何用 rollback 回到上一个模型？", "谁赢了世界杯足球赛？"),
}


@dataclass(frozen=True)
class ManualDemo:
    workspace: Path
    replies: dict[str, SearchReply]  # by question


def run_manual_demo(folder: Path, language: Language) -> ManualDemo:
    """Run again, it picks up what is there, and deletes nothing."""
    pipeline = Pipeline(folder)
    if not (folder / SETTINGS_FILE).exists():
        note(f"Copying ltr's manual to {folder / COPY} (ltr init)")
        if (folder / COPY).exists():
            raise InputError(f"{folder / COPY} exists already. Give the demo an empty folder with -C.")
        shutil.copytree(PAGES, folder / COPY, ignore=shutil.ignore_patterns("*.png"))
        pipeline.init(folder / COPY, language=language)
    elif pipeline.workspace.settings.catalog.path != COPY:
        raise InputError(f"{folder} holds another catalog's workspace. Give the demo an empty folder with -C.")
    note("Indexing its passages (ltr index)")
    pipeline.index()
    cascade = assemble(pipeline.workspace)
    requests = (
        SearchRequest(query=each, budget=BUDGET, min_confidence=SUGGESTED_THRESHOLD) for each in QUESTIONS[language]
    )
    return ManualDemo(folder, {request.query: cascade.search(request) for request in requests})
