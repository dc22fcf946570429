"""How long an object outlives the service that it was imported for."""

import time
from collections.abc import Callable
from datetime import UTC, datetime

from adapters.kube.resource import Json

RETAINED_ANNOTATION = "svcmirror/retained-since"

_MAX_REVIEW_DELAY = 300.0  # The wall clock may be set, and each pending review takes memory.


class Retention:
    """Counts on the wall clock from a time on the object, which other processes can read."""

    def __init__(self, duration: float, wall_clock: Callable[[], float] = time.time) -> None:
        self._duration = duration
        self._wall_clock = wall_clock
        self._since: dict[str, int] = {}  # For as long as the object does not say.

    def since(self, name: str, stored: Json) -> int:
        """When the service went: now, unless that is known already."""
        now, written = int(self._wall_clock()), retained_since(stored)
        if written is not None and written <= now:
            self._since[name] = written
        return self._since.setdefault(name, now)

    def until(self, since: int) -> float:
        return since + self._duration

    def seconds_left(self, since: int) -> float:
        return self.until(since) - self._wall_clock()

    def forget(self, name: str) -> None:
        self._since.pop(name, None)


def next_review(seconds_left: float, now: float) -> float:
    """On the caller's clock. Until the end is near, repeated calls give the same answer."""
    tick = (now // _MAX_REVIEW_DELAY + 1) * _MAX_REVIEW_DELAY
    return min(tick, now + seconds_left) if seconds_left > 0 else tick


def retained_since(stored: Json) -> int | None:
    try:
        written = stored["metadata"]["annotations"][RETAINED_ANNOTATION]
        return int(datetime.fromisoformat(written).timestamp())
    except (KeyError, ValueError):
        return None


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
