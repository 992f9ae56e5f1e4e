"""What happened to one request on its way down the funnel, for the metrics."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field


@dataclass
class Trace:
    started: float = field(default_factory=time.perf_counter)
    seconds: dict[str, float] = field(default_factory=dict)  # by stage
    leg_hits: dict[str, int] = field(default_factory=dict)
    best_cosine: float | None = None
    cached: bool = False
    fallbacks: list[str] = field(default_factory=list)  # a short, fixed word for each reason in `degraded`

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        began = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[stage] = self.seconds.get(stage, 0) + time.perf_counter() - began
