"""What happened to one request on its way down the funnel, for the metrics."""

import time
from dataclasses import dataclass, field


@dataclass
class Trace:
    started: float = field(default_factory=time.perf_counter)
    seconds: dict[str, float] = field(default_factory=dict)  # by stage
    leg_hits: dict[str, int] = field(default_factory=dict)  # by leg
    best_cosine: float | None = None
    cached: bool = False
    fallbacks: list[str] = field(default_factory=list)  # a short, fixed word for each reason in `degraded`

    def timing(self, stage: str) -> "_Timing":
        return _Timing(self.seconds, stage)


class _Timing:
    def __init__(self, seconds: dict[str, float], stage: str) -> None:
        self._seconds = seconds
        self._stage = stage

    def __enter__(self) -> None:
        self._began = time.perf_counter()

    def __exit__(self, *_: object) -> None:
        self._seconds[self._stage] = self._seconds.get(self._stage, 0) + time.perf_counter() - self._began
