"""Arithmetic on what was measured: the pace of a refill, and a process's use of resources."""

import itertools
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

FEWEST_SAMPLES = 30
FEWEST_TO_LEVEL_OFF = 300  # Pools grow to their peaks during the first 200 faults.


class Usage(NamedTuple):
    mebibytes: float
    threads: float
    descriptors: float

    @classmethod
    def of(cls, pid: int) -> "Usage":
        process = Path("/proc", str(pid))
        status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
        descriptors = len(list((process / "fd").iterdir()))
        return cls(int(status["VmRSS"].split()[0]) / 1024, int(status["Threads"]), descriptors)


# Connection pools fill and drain, and an allocator keeps some of what is freed.
ALLOWED_GROWTH = Usage(mebibytes=8, threads=2, descriptors=12)
ALLOWED_LATE_MEBIBYTES = 3  # The free memory that malloc holds comes and goes by about this much.
_PARTS = 6


def early_and_late(samples: Sequence[Usage]) -> tuple[Usage, Usage]:
    """The medians of the second quarter and of the last. The first is the warm-up."""
    quarter = len(samples) // 4
    early, late = (
        Usage(*map(statistics.median, zip(*part, strict=True)))
        for part in (samples[quarter : 2 * quarter], samples[-quarter:])
    )
    return early, late


def growth(samples: Sequence[Usage]) -> list[str]:
    columns = zip(Usage._fields, *early_and_late(samples), ALLOWED_GROWTH, strict=True)
    grown = [
        f"{name} went from {early:.0f} to {late:.0f}"
        for name, early, late, allowed in columns
        if late - early > allowed
    ]
    if len(samples) >= FEWEST_TO_LEVEL_OFF and late_growth(samples) > ALLOWED_LATE_MEBIBYTES:
        grown.append(f"memory did not level off: {late_growth(samples):.1f} MiB more at the end")
    return grown


def memory_by_part(samples: Sequence[Usage]) -> list[float]:
    """The median of each sixth of the run."""
    bounds = [len(samples) * part // _PARTS for part in range(_PARTS + 1)]
    return [
        statistics.median(each.mebibytes for each in samples[start:end])
        for start, end in itertools.pairwise(bounds)
    ]


def late_growth(samples: Sequence[Usage]) -> float:
    """By how many MiB memory grew over the last third of the run."""
    *_, before, _, last = memory_by_part(samples)
    return last - before


def burst(moments: Sequence[float], rate: float) -> float:
    """The most by which the writes of any stretch of time exceed what the rate allows in it."""
    worst = level = 0.0
    for previous, moment in zip([*moments[:1], *moments], moments, strict=False):
        level = max(0.0, level - rate * (moment - previous)) + 1
        worst = max(worst, level)
    return worst
