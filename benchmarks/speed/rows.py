"""What each measurement comes to."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    measure: str
    value: float
    floor: float
    aim: float
    unit: str
    behind: str  # the figures that make the value

    @property
    def verdict(self) -> str:
        sign = 1 if self.aim > self.floor else -1
        if sign * self.value >= sign * self.aim:
            return "aim"
        return "floor" if sign * self.value >= sign * self.floor else "MISSED"

    def __str__(self) -> str:
        figures = (f"{each:.3g}{self.unit}" for each in (self.value, self.floor, self.aim))
        return f"| {self.measure} | {' | '.join(figures)} | {self.verdict} | {self.behind} |"


HEADER = "| Measure | Result | Floor | Aim | Meets | From |\n|---|---|---|---|---|---|"
