"""What one flow counts about itself. Actors and workers write it; a scrape only reads."""

import math
from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass, field
from itertools import accumulate

from prometheus_client.utils import floatToGoString

VERBS = ("register", "renew", "deregister", "list")
_BOUNDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, math.inf)


class Histogram:
    """Seconds, in buckets. It has one writer, so it needs none of prometheus_client's locks."""

    def __init__(self) -> None:
        self.counts = [0] * len(_BOUNDS)
        self.sum = 0.0

    def observe(self, seconds: float) -> None:
        self.counts[bisect_left(_BOUNDS, seconds)] += 1
        self.sum += seconds

    def buckets(self) -> list[tuple[str, int]]:
        """Cumulative, as Prometheus has them."""
        return list(zip(map(floatToGoString, _BOUNDS), accumulate(self.counts), strict=True))


@dataclass
class FlowStats:
    """One flow's counters and gauges."""

    leading: bool = False
    synced: bool = False
    wanted: int = 0
    registered: int = 0
    held: int = 0
    faulty_objects: int = 0
    emptied_services: int = 0
    translation_errors: int = 0
    queued_calls: int = 0
    target_error: str | None = None
    overloaded: bool = False
    call_limit: int = 0
    lapsed: int = 0  # Records whose heartbeat has waited or failed for a whole lease.
    restarts: Counter[str] = field(default_factory=Counter)  # By role.

    calls: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By verb (register, renew, deregister, list) and outcome (ok, unknown, rejected,
    unavailable, fenced)."""

    change_delay: Histogram = field(default_factory=Histogram)
    heartbeat_lateness: Histogram = field(default_factory=Histogram)

    @property
    def target_up(self) -> bool:
        return self.target_error is None

    @property
    def unavailable_calls(self) -> int:
        return sum(self.calls[verb, "unavailable"] for verb in VERBS)
