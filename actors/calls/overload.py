"""Tells operators when a target answers, but too slowly for the heartbeats that are due."""

import logging
from collections.abc import Mapping

from actors.calls.call import Call, NotFound, Priority
from actors.calls.priority_level import PriorityLevel
from actors.telemetry.stats import FlowStats

log = logging.getLogger(__name__)

_CHECK_INTERVAL = 1.0
_RECOVERY_TIME = 30.0  # So that a target at its limit gives one warning, not a stream of them.


class OverloadMonitor:
    """Watches the queue of heartbeats. The target is overloaded once one is an interval late.

    It also counts the records whose lease has run out. `queued` is every call that waits, by id.
    """

    def __init__(self, flow: str, stats: FlowStats, queued: Mapping[str, Call]) -> None:
        self.failing: dict[str, Call] = {}  # Each record's first failed heartbeat in a row.
        self._queued = queued
        self._flow = flow
        self._stats = stats
        self._check_at = 0.0
        self._down_at = self._late_at = 0.0

    def note_result(self, call: Call) -> None:
        """A success need not be noted while `failing` is empty."""
        if not call.error or isinstance(call.error, NotFound) or call.priority is Priority.WITHDRAW:
            self.failing.pop(call.record.id, None)
        elif call.priority is Priority.RENEW:
            self.failing.setdefault(call.record.id, call)

    def check(self, heartbeats: PriorityLevel, now: float, *, is_down: bool) -> None:
        """Time in an outage does not count."""
        if is_down:
            self._down_at = now
        stats = self._stats
        if now < self._check_at and (self._queued or self.failing or not stats.lapsed):
            return
        self._check_at, intervals_late = now + _CHECK_INTERVAL, 0.0
        if heartbeats.calls:
            oldest = heartbeats.first()
            intervals_late = (now - max(oldest.due, self._down_at)) / oldest.interval
        stats.lapsed = self._count_lapsed(now)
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

    def _count_lapsed(self, now: float) -> int:
        """A lease lasts three intervals, and its heartbeat was due after the first."""
        self.failing = {key: call for key, call in self.failing.items() if call.reply_to.is_alive()}
        return sum(
            now >= call.due + 2 * call.interval and call.priority is Priority.RENEW
            for call in {**self._queued, **self.failing}.values()
        )
