"""What one flow counts about itself. Actors and workers write it; a scrape only reads."""

from collections import Counter
from dataclasses import dataclass, field

from prometheus_client import Histogram

VERBS = ("register", "renew", "deregister", "list")
_BOUNDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0)


def _histogram() -> Histogram:
    """Unregistered: `metrics.py` gives it its name and its flow."""
    return Histogram("seconds", "", buckets=_BOUNDS, registry=None)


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
    lapsed: int = (
        0  # Records whose heartbeat has waited or failed for so long that the lease is over.
    )
    restarts: Counter[str] = field(default_factory=Counter)  # By role.

    calls: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By verb (register, renew, deregister, list) and outcome (ok, unknown, rejected,
    unavailable, fenced)."""

    change_delay: Histogram = field(default_factory=_histogram)
    heartbeat_lateness: Histogram = field(default_factory=_histogram)

    @property
    def target_up(self) -> bool:
        return self.target_error is None

    @property
    def unavailable_calls(self) -> int:
        return sum(self.calls[verb, "unavailable"] for verb in VERBS)
