"""Tells operators when a target answers, but too slowly for the heartbeats that are due."""

import logging

from actors.calls.line import Line
from actors.telemetry.stats import FlowStats

log = logging.getLogger(__name__)

_CHECK_INTERVAL = 1.0
_RECOVERY_TIME = 30.0  # So that a target at its limit gives one warning, not a stream of them.


class OverloadMonitor:
    """Watches the queue of heartbeats. The target is overloaded once one is an interval late."""

    def __init__(self, flow: str, stats: FlowStats) -> None:
        self._flow = flow
        self._stats = stats
        self._check_at = 0.0
        self._down_at = self._late_at = 0.0

    def check(self, heartbeats: Line, now: float, *, is_down: bool) -> None:
        """Time in an outage does not count."""
        if is_down:
            self._down_at = now
        stats = self._stats
        if now < self._check_at and (heartbeats.calls or not stats.lapsed):
            return
        self._check_at, intervals_late = now + _CHECK_INTERVAL, 0.0
        if heartbeats.calls:
            oldest = heartbeats.first()
            intervals_late = (now - max(oldest.due, self._down_at)) / oldest.interval
        # A lease lasts three intervals, and its heartbeat was due after the first.
        stats.lapsed = sum(now >= call.due + 2 * call.interval for call in heartbeats)
        if intervals_late >= 1 / 2:
            self._late_at = now
        if intervals_late >= 1 and not stats.overloaded:
            stats.overloaded = True
            mend = "speed up the registry, or lengthen --heartbeat-interval"
            fields = {"flow": self._flow, "queued": len(heartbeats.calls), "mend": mend}
            log.warning("target cannot keep up", extra=fields)
        elif stats.overloaded and now >= self._late_at + _RECOVERY_TIME:
            stats.overloaded = False
            log.info("target keeps up again", extra={"flow": self._flow})
