"""What a row reports."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple


class Figure(NamedTuple):
    """One line of the report: a median, its spread, and a goal if it has one."""

    what: str
    samples: Sequence[float]
    unit: str = ""
    at_most: float = math.inf
    at_least: float = -math.inf
    note: str = ""

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    def __str__(self) -> str:
        low, high = _short(min(self.samples)), _short(max(self.samples))
        spread = f"({low} to {high})" if low != high else ""
        value = f"{_short(self.median)} {self.unit}"
        return f"  {self.what:<54} {value:<12} {spread:<20} {self.note or self._verdict}".rstrip()

    @property
    def _verdict(self) -> str:
        if (self.at_least, self.at_most) == (-math.inf, math.inf):
            return ""
        goal = f"<= {self.at_most:g}" if self.at_most < math.inf else f">= {self.at_least:g}"
        return f"{'meets' if self.at_least <= self.median <= self.at_most else 'MISSES'} {goal}"


def ratios(over: Sequence[float], under: Sequence[float]) -> list[float]:
    """Each repeat against its own baseline, which ran next to it."""
    return [above / below for above, below in zip(over, under, strict=True)]


def percentile(samples: Sequence[float], percent: float) -> float:
    """By nearest rank."""
    return sorted(samples)[math.ceil(len(samples) * percent / 100) - 1]


def _short(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
