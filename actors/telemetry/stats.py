"""What one flow counts about itself. Actors and workers write it; a scrape only reads."""

import bisect
from collections import Counter
from dataclasses import dataclass, field

VERBS = ("register", "renew", "deregister", "list")
_BOUNDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0)


class Histogram:
    """Seconds. It has one writer, so it needs none of prometheus-client's locks."""

    bounds = _BOUNDS

    def __init__(self) -> None:
        self.counts = [0] * (len(self.bounds) + 1)
        self.total = 0.0

    def observe(self, seconds: float) -> None:
        self.counts[bisect.bisect_left(self.bounds, seconds)] += 1
        self.total += seconds


@dataclass
class FlowStats:
    leading: bool = False
    synced: bool = False
    wanted: int = 0
    registered: int = 0
    held: int = 0
    faulty_objects: int = 0
    translation_errors: int = 0
    queued_calls: int = 0
    target_up: bool = True
    restarts: Counter[str] = field(default_factory=Counter)  # By role.

    calls: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By verb (register, renew, deregister, list) and outcome (ok, unknown, rejected,
    unavailable, fenced)."""

    change_delay: Histogram = field(default_factory=Histogram)
    heartbeat_lateness: Histogram = field(default_factory=Histogram)

    @property
    def unavailable_calls(self) -> int:
        return sum(self.calls[verb, "unavailable"] for verb in VERBS)
