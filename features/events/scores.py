"""A caller's scores as the event log keeps them: one JSON object for each result shown."""

import json
from collections.abc import Iterable

from ltr.ranking.context import EngineScores

_BEST = ""  # no score has this name


def stored_scores(scores: EngineScores, doc_id: str) -> str | None:
    own = {name: each[doc_id] for name, each in scores.by_name.items() if doc_id in each}
    return json.dumps(own | {_BEST: scores.best}) if own else None


def restored_scores(results: Iterable[tuple[str, str | None]]) -> EngineScores:
    """From (doc_id, stored) for one page. A file does not say the best, which is then the page's."""
    by_name: dict[str, dict[str, float]] = {}
    best: dict[str, float] = {}
    for doc_id, stored in results:
        own = json.loads(stored) if stored else {}
        best |= own.pop(_BEST, {})
        for name, score in own.items():
            if score is not None:
                by_name.setdefault(name, {})[doc_id] = score
    return EngineScores.of(by_name, best)
