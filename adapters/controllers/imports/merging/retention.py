"""How long an object outlives the service that it was imported for."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import UTC, datetime

from adapters.controllers.imports.naming.names import ServiceKey
from adapters.core.model import Desired, Problem, Severity
from adapters.kube.resource import Json

RETAINED_ANNOTATION = "svcmirror/retained-since"

_MAX_REQUEUE_DELAY = 300.0  # The wall clock may be set, and each pending requeue takes memory.
_JUST_EXPIRED = 1.0


class Retention:
    """The `--import-retain` timers of the objects whose services have left their registry.

    A timer's start is an annotation on the object, on the wall clock, so it survives a restart.
    """

    def __init__(self, duration: float, wall_clock: Callable[[], float] = time.time) -> None:
        self._duration = duration
        self._wall_clock = wall_clock
        self._since: dict[str, int] = {}  # Also before the annotation has been written.

    def begin(self, name: str, stored: Json) -> int:
        """Returns when the service left its registry: now, unless that is known already."""
        now, written = int(self._wall_clock()), retained_since(stored)
        if written is not None and written <= now:
            self._since[name] = written
        return self._since.setdefault(name, now)

    def is_running(self, name: str) -> bool:
        return name in self._since

    def has_expired(self, since: int) -> bool:
        return self._wall_clock() >= since + self._duration

    def noted(
        self, desired: Desired, name: str, origins: Mapping[str, ServiceKey], now: float
    ) -> Desired:
        """Adds a note that says until when the object stays, and the time of the next look."""
        since, (registry, key) = self._since[name], min(origins.items())
        until = since + self._duration
        note = Problem(
            "Retained",
            f"{key} has had no instance to import from {registry} since {timestamp(since)}; its "
            f"object stays, without endpoints, until {timestamp(until)}",
            "to delete it sooner, shorten --import-retain or name it in --import-exclude",
            Severity.NOTE,
        )
        requeue_at = _requeue_at(until - self._wall_clock(), now)
        return replace(desired, problems=(note, *desired.problems), requeue_at=requeue_at)

    def noted_as_renamed(self, desired: Desired, name: str, successor: str, now: float) -> Desired:
        until = self._since[name] + self._duration
        note = Problem(
            "Renamed",
            f"its service is now imported as {successor}; this name leads to the same instances "
            f"until {timestamp(until)}",
            f"have its callers use {successor} by then",
        )
        requeue_at = _requeue_at(until - self._wall_clock(), now)
        return replace(desired, problems=(note, *desired.problems), requeue_at=requeue_at)

    def forget(self, name: str) -> None:
        self._since.pop(name, None)


def _requeue_at(seconds_left: float, now: float) -> float:
    """When to look again, on the caller's clock. It is rounded, so that requeues coalesce."""
    tick = (now // _MAX_REQUEUE_DELAY + 1) * _MAX_REQUEUE_DELAY
    if seconds_left > 0:
        return min(tick, now + seconds_left)
    # It may have run out since `has_expired` was asked. After that, it waits for something else.
    return now + _JUST_EXPIRED if seconds_left > -_JUST_EXPIRED else tick


def retained_since(stored: Json) -> int | None:
    try:
        written = stored["metadata"]["annotations"][RETAINED_ANNOTATION]
        return int(datetime.fromisoformat(written).timestamp())
    except (KeyError, ValueError):
        return None


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
